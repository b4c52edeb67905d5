"""Where on the earth an image lies, as its GeoTIFF tags or its world file say."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from masksift.imaging import Pixels, Size


@dataclass(frozen=True)
class Georeference:
    crs: Any
    transform: Any  # from columns and rows
    control_points: list[Any]  # if these are all that the file has

    @classmethod
    def of(cls, file: Path, size: Size) -> Self | None:
        if file.suffix.lower() not in (".tif", ".tiff") or not file.is_file():
            return None
        import rasterio

        try:  # with no other driver, since some follow links to other files
            with warnings.catch_warnings(action="ignore"), rasterio.open(file.resolve(), driver="GTiff") as image:
                points, points_crs = image.gcps
                if image.shape != size or (image.transform.is_identity and not points):
                    return None
                if points:
                    return cls(points_crs, rasterio.transform.from_gcps(points), points)
                return cls(image.crs, image.transform, [])
        except rasterio.errors.RasterioError:  # our own decoder has read it
            return None

    @property
    def pixel_area(self) -> float | None:
        """In square metres, if the coordinates are lengths."""
        if not (self.crs and self.crs.is_projected):
            return None
        return abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2

    def geotiff(self, values: Pixels, colours: Pixels | None = None) -> bytes:
        from rasterio.io import MemoryFile

        place = {"gcps": self.control_points} if self.control_points else {"transform": self.transform}
        layout = {"height": len(values), "width": values.shape[1], "count": 1, "dtype": "uint8", "tiled": True}
        with MemoryFile() as memory:
            with memory.open(driver="GTiff", crs=self.crs, compress="deflate", **layout, **place) as image:
                if colours is not None:
                    image.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
                image.write(values, 1)
            return memory.read()
