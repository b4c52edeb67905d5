"""The one image path: file to pixels, pixels to the network's tiles, and logits back to a full-size mask.

Training, the gate, `predict` and Triton all use it. Deploy copies this folder into the model repository,
so it imports only itself, NumPy (1.26 or 2), Pillow and tifffile.
"""

from .arrays import MAX_PIXELS, Edges, Logits, Pixels, Size, TooLargeError, UnreadableImageError
from .bands import Bands, InputSpec, OtherBandsError, range_of
from .decoding import bands_of, decode, load, picture, picture_of, upright_rgb, viewable
from .logits import (
    best_class,
    confidence,
    from_runs,
    full_size_confidence,
    full_size_mask,
    probabilities,
    profile,
    to_runs,
)
from .scenes import MAX_SCENE_PIXELS, Scene, opened_at_any_size, parts
from .segmenting import Segmented, segmented
from .tiff import page_count, page_file
from .tiling import WHOLE, Layout, Picture, Window, network_input, stitched, tiles

__all__ = [
    "MAX_PIXELS",
    "MAX_SCENE_PIXELS",
    "WHOLE",
    "Bands",
    "Edges",
    "InputSpec",
    "Layout",
    "Logits",
    "OtherBandsError",
    "Picture",
    "Pixels",
    "Scene",
    "Segmented",
    "Size",
    "TooLargeError",
    "UnreadableImageError",
    "Window",
    "bands_of",
    "best_class",
    "confidence",
    "decode",
    "from_runs",
    "full_size_confidence",
    "full_size_mask",
    "load",
    "network_input",
    "opened_at_any_size",
    "page_count",
    "page_file",
    "parts",
    "picture",
    "picture_of",
    "probabilities",
    "profile",
    "range_of",
    "segmented",
    "stitched",
    "tiles",
    "to_runs",
    "upright_rgb",
    "viewable",
]  # fmt: skip
