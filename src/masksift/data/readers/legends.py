"""What the values in mask files mean. It is decided for a whole group of masks, never file by file."""

import posixpath
import re

from masksift.data.masks import COLOUR
from masksift.data.readers.entries import Colour, Legend, Reading
from masksift.data.readers.listing import LookupFault
from masksift.data.records import BACKGROUND, IGNORE

_MOST_UNNAMED_VALUES = 32  # more than this is far likelier to be blurred edges than classes
_VOID_NAMES = ("void", "ignore", "__ignore__", "_ignore_")
_VOC_VOID = COLOUR | 0xE0E0C0

Encoding = dict[int, str | None]  # stored value to class name, or to None for pixels to ignore


class LegendFinder:
    """Finds the classes.txt or labelmap.txt that governs a mask, and reads each once."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._by_folder: dict[str, str] = {}
        self._by_file: dict[str, Legend] = {}

    def nearest(self, mask: str) -> Legend | None:
        folder = posixpath.dirname(mask)
        if folder not in self._by_folder:
            self._by_folder[folder] = self._reading.listing.nearest(
                mask, "labelmap.txt", "classes.txt", "class_names.txt"
            )
        file = self._by_folder[folder]
        if file and file not in self._by_file:
            self._by_file[file] = Legend(file)
            with self._reading.guard(file, "list of classes", skippable=False):
                self._by_file[file] = _parse(file, self._reading.listing.lines(file))
        return self._by_file.get(file)


def _parse(file: str, lines: list[str]) -> Legend:
    if not lines:
        raise LookupFault("is empty. Name the classes in it, one a line, or remove it.")
    if not file.lower().endswith("labelmap.txt"):
        if len(lines) > 1 and all(re.match(rf"{i}\W", line) for i, line in enumerate(lines, start=lines[0][0] != "0")):
            raise LookupFault("its lines are numbered. Write only the names, one a line, starting with the value 0.")
        return Legend(file, dict(enumerate(lines)))
    legend = Legend(file)
    for index, line in enumerate(line for line in lines if not line.startswith("#")):
        name, colour = line.rsplit(":", 3)[:2]
        legend.names[index] = name
        if colour:
            red, green, blue = map(int, colour.split(","))
            legend.colours[red, green, blue] = name
    return legend


def decide_encoding(legend: Legend, masks: list[set[int]]) -> tuple[Encoding, str]:
    """The meaning of the values in `masks`, and a sentence that says so. Values left out are unknown."""
    stored = set().union(*masks)
    if legend.assumed and {_grey(value) for value in stored} == {0, 255}:
        legend.names = {}  # binary masks in VOC's folders
    greys = {value: _grey(value) for value in stored}
    coloured = None in greys.values() or (bool(legend.colours) and any(value & COLOUR for value in stored))
    if coloured:
        return _colour_encoding(legend, stored)
    levels, assumption = _level_encoding(legend, [{greys[value] or 0 for value in mask} for mask in masks])
    return levels | {value: levels[grey] for value, grey in greys.items() if grey in levels}, assumption


def palette_encoding(legend: Legend, palette: dict[int, Colour]) -> Encoding:
    """A colour mask saved with a palette has indices of its own. Where a label map knows its colours, they decide."""
    if all(colour in legend.colours for colour in palette.values()):
        return {index: _named(legend.colours[colour]) for index, colour in palette.items()}
    return {}


def describe_value(value: int) -> str:
    grey = _grey(value)
    return f"#{value ^ COLOUR:06x}" if grey is None else str(grey)


def _grey(value: int) -> int | None:
    if value < COLOUR:
        return value
    return value & 255 if value ^ COLOUR == (value & 255) * 0x010101 else None


def _named(name: str | None) -> str | None:
    return None if name is None or name.lower() in _VOID_NAMES else name


def _level_encoding(legend: Legend, masks: list[set[int]]) -> tuple[Encoding, str]:
    levels = set().union(*masks)
    names = list(legend.names.values())
    if len(names) <= 2:
        foreground = names[-1] if names else "foreground"
        background = names[0] if len(names) == 2 else BACKGROUND
        if levels <= {0, 1, 255} and levels >= {1, 255} and not any(mask >= {1, 255} for mask in masks):
            raise LookupFault("some masks mark objects with 1 and others with 255. Save them all with one value.")
        for full in (255, 65535):
            # One stray value should name its own file, rather than turn every 255 into a void.
            if (levels <= {0, full} or (names and 1 not in levels)) and (full in levels or levels <= {0}):
                return {0: background, full: foreground}, f"Masks are binary: {full} is {foreground}."
        if levels <= {0, 1, IGNORE}:
            return {0: background, 1: foreground, IGNORE: None}, f"Masks hold 1 for {foreground}; 255 is ignored."
    if names:
        named = {value: _named(name) for value, name in legend.names.items()}
        return {IGNORE: None} | named, f"Mask values are named by {legend.file}; 255 is ignored."
    _require_few(levels)
    unnamed: Encoding = {level: f"class_{level}" for level in sorted(levels)}
    return unnamed | {0: BACKGROUND, IGNORE: None}, "With no classes.txt, 0 is background and 255 is ignored."


def _colour_encoding(legend: Legend, stored: set[int]) -> tuple[Encoding, str]:
    black: Encoding = {0: BACKGROUND, COLOUR: BACKGROUND}
    if legend.colours:
        named = {COLOUR | r << 16 | g << 8 | b: _named(name) for (r, g, b), name in legend.colours.items()}
        by_index = {value: _named(name) for value, name in legend.names.items()}
        return {_VOC_VOID: None, IGNORE: None} | by_index | named, f"Mask colours are named by {legend.file}."
    colours = sorted(stored - set(black))
    if not legend.names:
        _require_few(stored)
        by_code = {value: f"#{value ^ COLOUR:06x}" for value in colours if value & COLOUR}
        return black | by_code, "With no labelmap.txt, each mask colour is a class and black is background."
    if len(legend.names) <= 2 and len(colours) == 1:
        name = list(legend.names.values())[-1]
        return black | {colours[0]: name}, f"The one colour in the masks is {name}."
    raise LookupFault(
        f"the masks are coloured, but {legend.file} gives no colours. Add a labelmap.txt with lines like cat:255,0,0::"
    )


def _require_few(values: set[int]) -> None:
    if len(values) > _MOST_UNNAMED_VALUES:
        raise LookupFault(
            f"the masks hold {len(values)} different values. If they are classes, name them in classes.txt. "
            "If they are blurred edges, save the masks again without smoothing."
        )
