"""The image that every component runs in, built from the top-level Dockerfile."""

import os

from kfp import dsl

IMAGE = os.environ.get("MASKSIFT_IMAGE", "masksift:0.2.0")

stage_component = dsl.component(base_image=IMAGE, install_kfp_package=False)
