"""The layouts in which Cityscapes, ISIC and the Bijie landslide set are distributed."""

import re

from masksift.data.readers.entries import Entry, Legend, Reading
from masksift.data.readers.legends import LegendFinder
from masksift.data.readers.split_names import split_of

_CITYSCAPES_CLASSES = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 17: "pole", 19: "traffic light",
    20: "traffic sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider", 26: "car",
    27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
_BY_PRODUCT = re.compile(r"_gt(Fine|Coarse)_\w+\.(png|json)$|_superpixels\.png$|(^|/)(non-)?landslide/dem/")
_BIJIE_NEGATIVE = re.compile(r"(^|/)non-landslide/image/")


def read(reading: Reading) -> None:
    if by_products := [file for file in reading.listing.files if _BY_PRODUCT.search(file)]:
        reading.used.update(by_products)
        reading.assume("Instance, colour, coarse, superpixel and elevation files are not read.")
    title = "the 19 Cityscapes training classes"
    legends = {
        "_gtFine_labelIds.png": Legend(title, dict.fromkeys(range(34)) | _CITYSCAPES_CLASSES),
        "_gtFine_labelTrainIds.png": Legend(title, dict(enumerate(_CITYSCAPES_CLASSES.values()))),
    }
    own_legends, seen = LegendFinder(reading), set()
    for ending, legend in legends.items():
        for file in (one for one in by_products if one.endswith(ending) and one.removesuffix(ending) not in seen):
            seen.add(stem := file.removesuffix(ending))
            with reading.guard(file, "Cityscapes"):
                image = reading.listing.find_by_stem(f"{stem}_leftImg8bit", near=file, exclude=set())
                own = own_legends.nearest(file)  # CVAT exports its own classes in this layout
                governing = own if own and own.colours else legend
                reading.add("Cityscapes", Entry(image, split_of(image), file, mask=file, legend=governing))
    reading.used.difference_update(by_products if not seen and "_gt" in "".join(by_products[:1]) else ())
    for image in filter(_BIJIE_NEGATIVE.search, reading.listing.images):
        reading.add("Bijie", Entry(image, split_of(image), label_file=image))
