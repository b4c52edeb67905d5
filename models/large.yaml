# DINOv2 base, and SAM at its full size. It is meant for a GPU.
#   masksift run data --config models/large.yaml --out RUN
pseudo_label:
  sam_size: 1024
train:
  network: {trunk: vit_base_patch14_dinov2.lvd142m}
  optimizer: {trunk_rate: 0.00001}
