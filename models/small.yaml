# A quarter of the default's pixels, so about four times as fast to train and to serve. Small objects suffer.
#   masksift run data --config models/small.yaml --out RUN
pseudo_label:
  teacher:
    network: {image_size: 196}
train:
  network: {image_size: 196}
