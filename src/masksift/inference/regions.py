"""A mask's connected regions, as polygons and as counts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from masksift.data.records import BACKGROUND
from masksift.imaging import Pixels

if TYPE_CHECKING:
    from shapely import Polygon

_TOLERANCE_SHARE = 0.1  # of half a region's width, up to one pixel. So thin things keep every step


def polygons(mask: Pixels, classes: list[str]) -> Iterator[tuple[int, "Polygon"]]:
    """Along the pixels' edges, with holes. The background has none."""
    from rasterio import features
    from shapely.geometry import shape

    wanted = np.array([name != BACKGROUND for name in classes])[mask]
    for geometry, label in features.shapes(mask, wanted):
        polygon = shape(geometry)
        yield int(label), polygon.simplify(min(1, _TOLERANCE_SHARE * polygon.area / polygon.length))


def one_ring(polygon: "Polygon") -> NDArray[np.float64]:
    """For formats without holes: each is joined to the outline by a cut of no width."""
    from shapely import orient_polygons

    oriented = orient_polygons(polygon)
    outline = np.array(oriented.exterior.coords)[:-1]
    detours: dict[int, list[Any]] = {}
    for hole in (np.array(ring.coords) for ring in oriented.interiors):
        nearest = int(np.square(outline - hole[0]).sum(1).argmin())
        detours.setdefault(nearest, []).extend([*hole, outline[nearest]])
    return np.array([one for row, point in enumerate(outline) for one in (point, *detours.get(row, ()))])


def areas(mask: Pixels) -> Iterator[tuple[int, int, int]]:
    """Each class that is there, its pixels, and its regions. Pixels that touch by a corner are one region."""
    import cv2

    from masksift.data.masks import labels_in

    for label in labels_in(mask):
        inside = (mask == label).view(np.uint8)
        _, nesting = cv2.findContours(inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        yield label, int(np.count_nonzero(inside)), int((nesting[0, :, 3] < 0).sum())
