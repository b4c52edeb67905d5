"""Account for the files that no reader took. None passes in silence, and no mask passes for a photograph."""

import posixpath
import re
from collections import Counter
from collections.abc import Container, Mapping

from masksift.data.likeness import descriptors
from masksift.data.readers.entries import BoxShape, Reading
from masksift.data.readers.folders import MASK_WORD, plain_stem
from masksift.data.readers.inspection import ImageFacts
from masksift.data.readers.legends import LEGEND_FILES
from masksift.data.readers.listing import grouped
from masksift.data.readers.suggestion import advice, families

_PREVIEW = re.compile(
    r"visuali[sz]ations?(/|\.)"
    r"|(^|[-_ /])(viz|vis|overlays?|pred(ict(ed|ions?)?)?|previews?|thumbnails?|thumbs)(/|\.\w+$)",
    re.IGNORECASE,
)
_OTHER_IMAGES = (".heic", ".heif", ".avif", ".jp2", ".dcm", ".dng", ".svs", ".zip", ".tar", ".rar", ".7z")
_MAYBE_LABELS = (
    ".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".mat", ".npy", ".npz", ".h5", ".nii",
    ".gz", ".nrrd", ".shp", ".gpkg", ".roi", ".parquet", ".seg", ".yaml",
)  # fmt: skip
_NO_LABELS = re.compile(
    r"(^|/)(read_?me|licen[cs]e|notes|citation|(train|val|valid|test|trainval)\.txt)[^/]*$|\.aux\.xml$|^source\.yaml$|(^|/)imagesets/"
    r"|(^|/)(ranking|areas)\.csv$",  # which `review` and `predict` write beside their masks
    re.IGNORECASE,
)
_NUMBERS = re.compile(rb"\d[\s,;\]\[]+-?\d+(\.\d+)?[\s,;\]\[]+-?\d")
_SNIFFED_BYTES = 2**16
_LIKE_ITS_PHOTOGRAPH = 0.6


def set_previews_aside(reading: Reading) -> None:
    """Before the readers run, by their names. A source of nothing else is what the user means."""
    previews = list(filter(_PREVIEW.search, reading.listing.images))
    if previews and len(previews) < len(reading.listing.images):
        stems = {plain_stem(file) for file in set(reading.listing.images).difference(previews)}
        for family in families(previews):
            if any(
                plain_stem(_PREVIEW.sub(r".", posixpath.basename(file))) in stems or plain_stem(file) in stems
                for file in family
            ):
                _pass_over(reading, family, "previews")


def account_for_images(reading: Reading, images: Mapping[str, ImageFacts]) -> None:
    """Take masks and previews out of the unlabeled images."""
    labelled = [entry for entry in reading.entries if entry.label_file]
    known = {entry.image for entry in labelled}
    bare = list(dict.fromkeys(entry.image for entry in reading.entries if entry.image not in known and not entry.named))
    # Flat colours say nothing where the labelled pictures are drawings too, or all that a source file names.
    reference = known or (images.keys() if reading.listing.source_file else ())
    if not bare or 2 * sum(images[image].like_a_mask for image in reference) > len(reference):
        return
    photos = [image for image, facts in images.items() if not facts.like_a_mask or image in known]
    stems, mask_sets, doubtful = Counter(map(plain_stem, photos)), [], list[str]()
    for family in families(bare) if any(images[image].like_a_mask for image in bare) else ():
        flat = [image for image in family if images[image].like_a_mask]
        if flat and 2 * len(flat) >= sum(images[image].colours != 1 for image in family) > 2:
            mask_sets.append([image for image in family if images[image].colours])
            continue
        surely = [one for one in flat if _shares_an_id(one, stems) or MASK_WORD.search(one) or len(flat) == len(family)]
        if 2 * len(flat) >= len(family):  # too few to go by their numbers
            surely += [one for one in family if one not in flat and images[one].colours and stems[plain_stem(one)] > 1]
        mask_sets += families(surely)
        doubtful += set(flat).difference(surely)
    gone = {mask for masks in mask_sets for mask in masks}
    if mask_sets:
        _refuse_masks(reading, [photo for photo in photos if photo not in gone], mask_sets)
    if doubtful:
        _pass_over(reading, sorted(doubtful), "masks or drawings")
    gone.update(doubtful)
    by_stem = grouped(known, plain_stem)
    drawn_on = [
        one
        for one in bare
        if one not in gone
        and _is_drawn_on(images[one], [images[other] for other in by_stem.get(plain_stem(one), ())[:1]])
    ]
    for family in families(drawn_on):
        _pass_over(reading, family, "previews or copies of labelled images")
    gone.update(drawn_on)
    reading.entries = [entry for entry in reading.entries if entry.image not in gone]


def account_for_other_files(reading: Reading) -> None:
    listing, read = reading.listing, reading.used | {entry.label_file for entry in reading.entries}
    for files in grouped(listing.annotation_files(*_OTHER_IMAGES), _suffix).values():
        reading.report("warning", files[0], f"{_these(files)} not read. Unpack archives, and save images as PNG.")
    unread = [
        file
        for file in listing.annotation_files(*_MAYBE_LABELS)
        if file not in read and not file.lower().endswith(LEGEND_FILES) and not _NO_LABELS.search(file)
    ]
    if not unread:
        return
    labelled = {entry.image for entry in reading.entries if entry.label_file}
    bare = {plain_stem(entry.image) for entry in reading.entries if entry.image not in labelled}
    for files in grouped(unread, lambda file: posixpath.dirname(file) + _suffix(file)).values():
        if any(_labels_any(reading, file, bare) for file in files[:20]):
            cause = "in no format that masksift reads, so labels would be lost. Export them as COCO or as mask images."
            reading.report("error", files[0], f"{_these(files)} {cause}")
        else:
            reading.report("warning", files[0], f"{_these(files)} in an unknown format. Export any labels as COCO.")


def _suffix(file: str) -> str:
    return posixpath.splitext(file)[1].lower()


def _pass_over(reading: Reading, files: list[str], what: str) -> None:
    reading.used.update(files)
    reading.report("warning", files[0], f"{_these(files)} taken for {what}, and not read.")


def _these(files: list[str]) -> str:
    """The start of a message about the first of them."""
    return f"this and {len(files) - 1:,} more {_suffix(files[0])} files are" if files[1:] else "is"


def _shares_an_id(image: str, stems: Container[str]) -> bool:
    stem = plain_stem(image)
    cuts = [match.start() for match in re.finditer(r"[-_ .]", stem)]
    return any(part in stems for part in (stem, *(stem[:cut] for cut in cuts), *(stem[cut + 1 :] for cut in cuts)))


def _is_drawn_on(image: ImageFacts, originals: list[ImageFacts]) -> bool:
    if not originals or image.fault or originals[0].fault or image.digest == originals[0].digest:
        return False
    own, other = descriptors([image.thumbnail, originals[0].thumbnail])
    is_as_large = (image.width, image.height) == (originals[0].width, originals[0].height)
    return is_as_large and own @ other > _LIKE_ITS_PHOTOGRAPH


def _refuse_masks(reading: Reading, photos: list[str], mask_sets: list[list[str]]) -> None:
    listing, first, every = reading.listing, mask_sets[0], [mask for masks in mask_sets for mask in masks]
    what = "looks like a mask" + f", as do {len(every) - 1:,} more files" * (len(every) > 1)
    what += "".join(f", {masks[0]} among them" for masks in mask_sets[1:2])
    outlined = {
        plain_stem(entry.image)
        for entry in reading.entries
        if entry.shapes and not isinstance(entry.shapes[0], BoxShape)
    }
    if listing.source_file:
        reading.ambiguous(first[0], f"{what}, but fits `images`. Narrow that path in {listing.source_file.path}.")
    elif all(_shares_an_id(mask, outlined) for mask in every):
        reading.report("warning", first[0], f"{what}. Their images have outlines, so they are not read.")
    elif not photos:
        advised = advice(listing, first, [])
        reading.ambiguous(first[0], f"{what}, and there is no photograph. Name the folder that holds both. {advised}")
    else:
        taken = families(entry.mask for entry in reading.entries if entry.mask)
        rival = f"So does {taken[0][0]}, whose name fits" if taken else "Their names do not say of which images"
        reading.ambiguous(first[0], f"{what}. {rival}. {advice(listing, photos, mask_sets + taken)}")


def _labels_any(reading: Reading, file: str, bare: set[str]) -> bool:
    """Whether it is named after an unlabeled image or mentions one, and holds more than prose."""
    try:
        with (reading.listing.root / file).open("rb") as stream:
            start = stream.read(_SNIFFED_BYTES)
    except OSError:
        return False
    words = {
        word.decode(errors="replace").lower()
        for word in re.findall(rb"([^\s\"',;/\\<>]+?)(?:\.[a-zA-Z]{3,4})?[\s\"',;<]", start)
    }
    is_about = _shares_an_id(file, bare) or any(not word.isdecimal() or len(word) > 3 for word in words & bare)
    return is_about and (
        b"\0" in start
        or bool(_NUMBERS.search(start))
        or len(re.findall(rb'"(x|y|bbox|points|polygon)"|<(x|y|vertex)\b', start, re.IGNORECASE)) > 1
    )
