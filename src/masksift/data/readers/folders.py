"""Images paired with mask files by name: images/ beside masks/, or a.jpg beside a_mask.png."""

import posixpath
import re
from collections.abc import Iterable
from functools import cache

from masksift.data.readers.entries import Entry, Legend, Reading
from masksift.data.readers.legends import LegendFinder
from masksift.data.readers.listing import LookupFault, folded, grouped, without_suffix
from masksift.data.readers.split_names import split_of

_MASK_WORDS = "masks?|labels?|annotations?|annot|ann_dir|gt|ground[-_ ]?truth|segmentations?|seg"
_IMAGE_WORDS = "images?|imgs?|img_dir|jpegimages|photos?"
_SPLITS = "train(?:ing)?|val(?:id|idation)?|test(?:ing)?"
_MASK_FOLDER = re.compile(
    rf"(?:(.+?)[-_ ])??(?:part1_)?(?:{_MASK_WORDS})|(?:masks?|labels?)[-_ ](.+)|({_SPLITS})(?:{_MASK_WORDS})"
)
_IMAGE_FOLDER = re.compile(
    rf"(?:(.+?)[-_ ])??(?:{_IMAGE_WORDS})|(?:images?|imgs?)[-_ ](.+)|(isic.+)_data|({_SPLITS})(?:{_IMAGE_WORDS})"
)
MASK_WORD = re.compile(rf"(?<![a-z])(?:{_MASK_WORDS})(?![a-z])", re.IGNORECASE)
_MASK_PREFIX = re.compile(r"/mask([-_ ])(?=[^/]*$)")
_MASK_SUFFIX = re.compile(r"[-_. ](?:mask|segmentation|seg|label|gt)$")


def read(reading: Reading) -> None:
    files = [file for file in reading.listing.images if file not in reading.used]
    if not files:
        return
    in_mask_folder = {file for file in files if _role(posixpath.dirname(file))[0]}
    images = by_key(file for file in reading.photographs() if file not in in_mask_folder)
    legends, unnamed = LegendFinder(reading), Legend()
    by_id = cache(lambda: _keys_by_id(images, [pairing_key(file) for file in in_mask_folder]))
    fits_by_name = cache(lambda: any(_MASK_SUFFIX.sub("", pairing_key(file)) in images for file in in_mask_folder))
    for file in files:
        key = pairing_key(file)
        plain_key = _MASK_SUFFIX.sub("", key)
        if plain_key == key and "/mask" in key:  # mask_7 beside image_7
            renamed = (_MASK_PREFIX.sub(word, key) for word in ("/", r"/image\1", r"/img\1"))
            plain_key = next((one for one in renamed if one in images), key)
        if file in in_mask_folder or (plain_key != key and plain_key in images):
            if key not in images and plain_key not in images and key not in by_id() and not fits_by_name():
                continue  # it is accounted for with the other leftovers, which suggests a source file
            reading.used.add(file)
            with reading.guard(file, "mask"):
                partners = (file in in_mask_folder and images.get(key)) or images.get(plain_key)
                image = only_partner(partners or images.get(by_id().get(key, ""), []))
                entry = Entry(image, split_of(image), file, mask=file, legend=legends.nearest(file) or unnamed)
                reading.add("image and mask folders", entry)


def _keys_by_id(images: Iterable[str], masks: list[str]) -> dict[str, str]:
    """tile_11 goes with mask_11, if in their folders each word stands in every name and each id once."""
    pairs: dict[str, str] = {}
    by_folder = grouped(images, posixpath.dirname)
    for folder, keys in grouped(masks, posixpath.dirname).items():
        ours, theirs = (_ids(names) for names in (by_folder.get(folder, []), keys))
        if theirs and theirs.keys() <= ours.keys():
            pairs |= {key: ours[number] for number, key in theirs.items()}
    return pairs


def _ids(keys: list[str]) -> dict[tuple[str, ...], str]:
    names = [posixpath.basename(key) for key in keys]
    ids = {tuple(re.findall(r"\d+", name)): key for name, key in zip(names, keys, strict=True)}
    return (
        ids
        if len(ids) == len(keys) and () not in ids and len({re.sub(r"\d+", "#", name) for name in names}) == 1
        else {}
    )


def by_key(images: Iterable[str]) -> dict[str, list[str]]:
    return grouped(images, pairing_key)


def only_partner(images: list[str]) -> str:
    if not images:
        raise LookupFault("has no image of the same name. Add the image, or remove these labels.")
    if len(images) > 1:
        raise LookupFault(f"could belong to {' or '.join(images[:3])}. Rename one of them.")
    return images[0]


def plain_stem(file: str) -> str:
    return _MASK_SUFFIX.sub("", without_suffix(folded(posixpath.basename(file))))


def pairing_key(file: str) -> str:
    """The path that an image and its label file have in common."""
    folder, name = posixpath.split(file)
    return f"{_role(folder)[1]}/{without_suffix(folded(name))}"


@cache
def _role(folder: str) -> tuple[bool, str]:
    """Whether a folder holds masks, and its path without the word that says so. The innermost word decides."""
    parts = folded(folder).split("/")
    for depth in reversed(range(len(parts))):
        is_mask = _MASK_FOLDER.fullmatch(parts[depth])
        if match := is_mask or _IMAGE_FOLDER.fullmatch(parts[depth]):
            parts[depth] = "".join(filter(None, match.groups()))
            return bool(is_mask), "/".join(filter(None, parts))
    return False, "/".join(parts)
