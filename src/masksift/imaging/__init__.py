"""The one image path: file to pixels, pixels to the network's tiles, and logits back to a full-size mask.

Training, the gate, `predict` and Triton all use it. Deploy copies this folder into the model repository,
so it imports only itself, NumPy (1.26 or 2), Pillow and tifffile.
"""

from .arrays import MAX_PIXELS, Logits, Pixels, Size, TooLargeError, UnreadableImageError
from .decoding import decode, load, picture, upright_rgb
from .logits import confidence, from_runs, full_size_confidence, full_size_mask, probabilities, profile, to_runs
from .tiff import page_count, page_file
from .tiling import WHOLE, Layout, Picture, Window, network_input, stitched, tiles

__all__ = [
    "MAX_PIXELS", "WHOLE", "Layout", "Logits", "Picture", "Pixels", "Size", "TooLargeError", "UnreadableImageError",
    "Window", "confidence", "decode", "from_runs", "full_size_confidence", "full_size_mask", "load", "network_input",
    "page_count", "page_file", "picture", "probabilities", "profile", "stitched", "tiles", "to_runs", "upright_rgb",
]  # fmt: skip
