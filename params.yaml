# Settings for `dvc repro`. docs/configuration.md lists them all.
seed: 0
data:
  sources: [data]
  val: null
pseudo_label:
  labeler: auto
checks:
  min_pseudo_label_iou: 50
train:
  method: omni
  steps: null
  batch_size: null
  network:
    trunk: vit_small_patch14_dinov2.lvd142m
    head: context
export:
  device: auto
gate:
  min_miou: null
  max_drop: 0
deploy:
  triton: null
  s3: null
