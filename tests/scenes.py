"""Generated pictures that differ as photographs do, with objects whose masks are known."""

import numpy as np
from PIL import Image

from tests.sources import save


def ground(seed, size=(96, 96), low=70, high=170):
    random = np.random.default_rng(seed)
    coarse = (
        random.integers(low, high, (size[0] // grain + 1, size[1] // grain + 1, 3), np.uint8) for grain in (24, 8)
    )
    return np.mean([Image.fromarray(one).resize(size[::-1]) for one in coarse], 0).astype(np.uint8)


def disc(centre, radius, size=(96, 96)):
    y, x = np.mgrid[: size[0], : size[1]]
    return np.hypot(y - centre[0], x - centre[1]) < radius


def spotted(seed, size=(96, 96)):
    """A picture with one red spot, and its mask."""
    image, spot = ground(seed, size), disc(np.random.default_rng(seed).uniform(0.3, 0.7, 2) * size, 11, size)
    image[spot] = (190, 70, 70)
    return image, spot.astype(np.uint8)


def write_pairs(root, pairs, classes=("background", "spot"), suffix=".png"):
    for name, (image, mask) in pairs.items():
        save(root / "images" / f"{name}{suffix}", np.ascontiguousarray(image))
        save(root / "masks" / f"{name}.png", np.ascontiguousarray(mask))
    save(root / "classes.txt", "\n".join(classes))
    return root
