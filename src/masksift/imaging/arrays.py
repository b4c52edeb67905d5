"""The types that the image path shares, and its errors."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Logits = NDArray[np.float32]  # (classes, height, width)
Size = tuple[int, int]  # height, width


class UnreadableImageError(ValueError):
    """The message gives the cause. Callers add the file's name."""


class TooLargeError(UnreadableImageError):
    pass
