# The defaults that matter most, written out. docs/configuration.md lists every setting.
pseudo_label:
  labeler: auto
  sam_weights: facebook/sam2.1-hiera-tiny
  sam_size: 512
train:
  method: omni
  steps: null
  batch_size: null
  freeze_trunk: null  # frozen, and on a GPU fine-tuned afterwards
  network:
    trunk: vit_small_patch14_dinov2.lvd142m
    head: context
    image_size: null  # follows from the images
