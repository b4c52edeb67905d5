"""Boundary IoU (Cheng et al.): the IoU of only those pixels of a class that lie near its outline."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.data.records import IGNORE
from masksift.imaging import Pixels

_REACH = 0.02  # of the image's diagonal


def boundary_overlaps(truth: Pixels, predicted: Pixels, class_count: int) -> NDArray[np.int64]:
    """Two rows: each class's intersection and union."""
    true, said = (_rims(labels) for labels in (truth, np.where(truth == IGNORE, truth, predicted)))
    shared, first, second = (
        np.bincount(one, minlength=256)[:class_count] for one in (true[true == said], true.ravel(), said.ravel())
    )
    return np.stack([shared, first + second - shared])


def _rims(labels: Pixels) -> Pixels:
    """IGNORE away from outlines. The image's edge is one too."""
    reach = max(1, round(_REACH * math.hypot(*labels.shape)))
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    inner = cv2.dilate(labels, square, borderType=cv2.BORDER_CONSTANT, borderValue=IGNORE) == cv2.erode(labels, square)
    return np.where(inner, np.uint8(IGNORE), labels)
