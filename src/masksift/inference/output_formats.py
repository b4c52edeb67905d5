"""A prediction in the formats of other tools."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from masksift.data.pictures import marked_png, palette
from masksift.data.records import BACKGROUND, DRAFT_MARK, DRAFT_NOTICE
from masksift.imaging import Pixels
from masksift.inference.georeference import Georeference
from masksift.inference.regions import one_ring, polygons


class Prediction(NamedTuple):
    mask: Pixels
    classes: list[str]
    place: Georeference | None
    image: Path
    stem: Path  # of its files, which lack only their suffix


def object_names(classes: list[str]) -> list[str]:
    """Formats of objects number only these."""
    return [name for name in classes if name != BACKGROUND]


def _mask(one: Prediction) -> tuple[str, bytes]:
    if one.place:
        return ".tif", one.place.geotiff(one.mask, palette(one.classes))
    return ".png", marked_png(one.mask, one.classes)


def _yolo(one: Prediction) -> tuple[str, bytes]:
    lines, names = [], object_names(one.classes)
    for label, polygon in polygons(one.mask, one.classes):
        shares = (one_ring(polygon) / one.mask.shape[::-1]).ravel()
        lines.append(f"{names.index(one.classes[label])} {' '.join(f'{share:.6f}' for share in shares)}\n")
    return ".txt", "".join(lines).encode()


def _labelme(one: Prediction) -> tuple[str, bytes]:
    common: dict[str, Any] = {"group_id": None, "shape_type": "polygon", "flags": {}}
    shapes = [
        {"label": one.classes[label], "points": one_ring(polygon).tolist()} | common
        for label, polygon in polygons(one.mask, one.classes)
    ]
    image = {"imagePath": Path(os.path.relpath(one.image, one.stem.parent)).as_posix(), "imageData": None}
    size = {"imageHeight": len(one.mask), "imageWidth": one.mask.shape[1]}
    return ".json", json.dumps({"version": "5.0.0", "flags": {}, "shapes": shapes} | image | size).encode()


def _geojson(one: Prediction) -> tuple[str, bytes]:
    from shapely import affinity, orient_polygons

    features = []
    for label, polygon in polygons(one.mask, one.classes):
        placed = affinity.affine_transform(polygon, one.place.transform.to_shapely()) if one.place else polygon
        geometry, properties = orient_polygons(placed).__geo_interface__, {"class": one.classes[label], "value": label}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    document: dict[str, Any] = {"type": "FeatureCollection"}
    if one.place and (crs := one.place.crs):
        authority = crs.to_authority()
        name = "urn:ogc:def:crs:{}::{}".format(*authority) if authority else crs.to_wkt()
        document |= {} if crs.to_epsg() == 4326 else {"crs": {"type": "name", "properties": {"name": name}}}
    return ".geojson", json.dumps(document | {"features": features}).encode()


# Each gives a file's suffix and content. COCO has one file for all images instead.
FILE_FORMATS: dict[str, Callable[[Prediction], tuple[str, bytes]]] = {
    "png": _mask,
    "yolo": _yolo,
    "labelme": _labelme,
    "geojson": _geojson,
}
SUFFIXES = {"png": ".png", "yolo": ".txt", "labelme": ".json", "geojson": ".geojson"}  # but for GeoTIFF


class CocoImage(NamedTuple):
    name: str
    size: tuple[int, ...]
    objects: list[dict[str, Any]]


def coco_image(name: str, mask: Pixels, classes: list[str]) -> CocoImage:
    objects, names = [], object_names(classes)
    for label, polygon in polygons(mask, classes):
        left, top, right, bottom = polygon.bounds
        shape = {"segmentation": [one_ring(polygon).ravel().tolist()], "bbox": [left, top, right - left, bottom - top]}
        objects.append({"category_id": names.index(classes[label]) + 1, "area": polygon.area, "iscrowd": 0} | shape)
    return CocoImage(name, mask.shape, objects)


def coco_document(found: Iterable[CocoImage], classes: list[str]) -> bytes:
    """Marked, so that ingest can tell it from labels."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (name, (height, width), objects) in enumerate(found, 1):
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        annotations += [{"id": n, "image_id": number} | one for n, one in enumerate(objects, len(annotations) + 1)]
    categories = [{"id": number, "name": name} for number, name in enumerate(object_names(classes), 1)]
    info = {"description": DRAFT_NOTICE, DRAFT_MARK: True}
    return json.dumps({"info": info, "images": images, "categories": categories, "annotations": annotations}).encode()
