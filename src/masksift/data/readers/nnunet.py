"""nnU-Net's raw layout in two dimensions: dataset.json, imagesTr and labelsTr."""

import posixpath
import re

import msgspec
from msgspec import Raw

from masksift.data.readers.entries import Entry, Legend, Reading
from masksift.data.readers.legends import class_or_void
from masksift.data.readers.listing import LookupFault, without_suffix

_IMAGE = re.compile(r"images(Tr|Ts)/(.+)_(\d{4})\.\w+")


def matches(document: dict[str, Raw]) -> bool:
    return "labels" in document and bool({"channel_names", "modality"} & document.keys())


def read(reading: Reading, file: str, document: dict[str, Raw]) -> None:
    labels = msgspec.json.decode(document["labels"], type=dict[str, int | str | list[int]])
    if any(isinstance(value, list) for value in labels.values()):
        raise LookupFault("defines regions that overlap. Give each value one name.")
    # The first version of the format has the numbers as keys.
    pairs = ((key, value) if key.isdecimal() else (value, key) for key, value in labels.items())
    legend = Legend(file, {int(str(value)): class_or_void(name) for value, name in pairs}, stated=True)
    home = posixpath.join(posixpath.dirname(file), "")
    files = [one.removeprefix(home) for one in reading.listing.images if one.startswith(home)]
    by_stem, further = {without_suffix(one): home + one for one in files}, []
    for match in filter(None, map(_IMAGE.fullmatch, files)):
        if int(match[3]):
            further.append(home + match[0])
        else:
            mask = by_stem.get(f"labels{match[1]}/{match[2]}", "")
            entry = Entry(home + match[0], "train" if match[1] == "Tr" else "test", mask, mask=mask, named=not mask)
            reading.add("nnU-Net", entry).legend = legend if mask else None
    if further:
        reading.used.update(further)
        reading.report("warning", further[0], f"{len(further):,} further channels, such as this, are not read.")
