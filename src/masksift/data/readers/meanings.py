"""What the values in masks mean. It is decided once for a group of masks, and refused where two readings fit."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from masksift.data.masks import NO_DATA
from masksift.data.readers.appearance import Appearance, as_rgb, described, is_colour, plain
from masksift.data.readers.entries import Legend
from masksift.data.readers.inspection import MaskFacts
from masksift.data.readers.legends import numbered, packed
from masksift.data.readers.listing import LookupFault
from masksift.data.records import BACKGROUND, IGNORE, class_key

Names = dict[int, str | None]  # by the value that is seen. None is for pixels to ignore

_MOST_UNNAMED = 32  # values, and also the greatest that is plainly an index and no grey level
_LEAST_INSTANCES = 4
_SAME_COLOUR = 40  # in a JPEG file
_VOC_COLOURS = {
    plain(
        packed(*(sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)))
    ): index
    for index in range(256)
}
_LIKE_BACKGROUND = re.compile(
    r"[\W_]*(back|bg|bkg|no(ne?|t|thing|rmal)?(\b|_)|non|other|un(label|class|known|annot|defined)|void|ignore|empty"
    r"|healthy|good|ok\b|negative|clutter|outside|rest\b|hintergrund|fond|sfondo|0$)",
    re.IGNORECASE,
)


class UnclearValues(LookupFault):
    """Each reading is a `classes` entry for a source file. The first is the likelier."""

    def __init__(self, message: str, *readings: Mapping[Any, str | None]) -> None:
        super().__init__(message)
        self.readings = readings


@dataclass
class Meaning:
    appearance: Appearance
    names: Names
    sentence: str

    def of(self, facts: MaskFacts) -> Names:
        """By the values that this mask stores. Those that are left out are unknown."""
        seen = {stored: self.appearance.seen(facts, stored) for stored in facts.counts}
        return {NO_DATA: None} | {stored: self.names[value] for stored, value in seen.items() if value in self.names}


def decide_meaning(legend: Legend, masks: Mapping[str, MaskFacts], load: Callable[[str], Any]) -> Meaning:
    by_index, by_colour = Appearance(masks, load, False), Appearance(masks, load, True)
    look = by_colour if _goes_by_colour(legend, by_index, by_colour) else by_index
    if (
        legend.assumed
        and look.values - {0} == {255}
        and not (look is by_index and any(f.palette for f in masks.values()))
    ):
        legend.names = {}  # binary masks in VOC's folders
    colours = {plain(colour): name for colour, name in legend.colours.items()}
    if legend.stated and not (colours and legend.names and any(map(is_colour, look.values)) and not legend.others):
        names, sentence = _stated(look, legend, colours | legend.names), f"Mask values are as {legend.file} gives them."
    elif colours and (look.values <= colours.keys() or look.is_lossy or any(map(is_colour, look.values))):
        void = {colour: None for colour, index in _VOC_COLOURS.items() if index == IGNORE}
        names, sentence = void | _stated(look, legend, colours), f"Mask colours are named by {legend.file}."
    elif legend.names or legend.lines:
        names, sentence = _named_by_index(look, legend)
    else:
        names, sentence = _unnamed(look)
    return Meaning(look, names, sentence)


def _goes_by_colour(legend: Legend, by_index: Appearance, by_colour: Appearance) -> bool:
    """Indices count only if all palettes agree, and if the colours say no more than they do."""
    pairs = {pair for facts in by_index.masks.values() for pair in facts.palette.items()}
    if not pairs or len(dict(pairs)) < len(pairs) or any(map(is_colour, by_index.values)):
        return True
    if len({colour for _, colour in pairs}) < len(pairs):
        return False
    named = {*legend.names, *range(len(legend.lines)), *map(plain, legend.colours)}
    if legend.stated or legend.colours:
        return len(by_colour.values & named) >= len(by_index.values & {*legend.names})
    if not any(map(is_colour, by_colour.values)):
        return not named or by_colour.values <= named | {255} or not by_index.values <= named | {IGNORE}
    return not named and 0 in by_colour.values and plain(dict(pairs).get(0, -1)) != 0 and IGNORE not in dict(pairs)


def _stated(look: Appearance, legend: Legend, given: Names) -> Names:
    """Smoothed edges and compression leave values beside those that are given. Each goes to the nearest."""
    ground: Names = {0: BACKGROUND} if 0 in look.values and legend.stated else {}
    names = ground | given
    if legend.others and not look.is_lossy:
        return names | dict.fromkeys(look.values - names.keys(), legend.others[0])
    holds_indices = not look.is_lossy and max((look.values | names.keys()) - {IGNORE}, default=0) <= _MOST_UNNAMED
    if holds_indices and IGNORE not in names:  # an index that is not given is a fault, and no edge
        return names | {IGNORE: None}
    if rest := look.values - names.keys():
        known, blends = list(names), sorted(rest if look.is_lossy else look.edges_among(rest))
        for value, distances in zip(blends, np.abs(as_rgb(blends)[:, None] - as_rgb(known)).max(2), strict=True):
            is_other = legend.others and distances.min() > 2 * _SAME_COLOUR
            names[value] = legend.others[0] if is_other else names[known[distances.argmin()]]
    return names


def _named_by_index(look: Appearance, legend: Legend) -> tuple[Names, str]:
    listed = [name for name in legend.lines or legend.names.values() if name]
    objects = look.values - {0}
    if len(listed) <= 2 and not look.is_lossy:
        _require_one_way(look)
        ground, thing = listed[0] if len(listed) == 2 else BACKGROUND, listed[-1]
        marks = [value for value in objects if value in (255, 65535) or (is_colour(value) and len(objects) == 1)]
        if marks and 1 not in objects:
            full = max(marks)
            _require_ground(look, legend, {0: ground, full: thing}, {0: BACKGROUND, full: ground})
            names = _stated(look, Legend(stated=True), {0: ground, full: thing})
            return names, f"Masks are binary: {described(full)} is {thing}."
    if any(map(is_colour, look.values)):
        if look.is_lossy or not look.values <= _VOC_COLOURS.keys():
            guess = dict(zip(_main_values(look), listed, strict=False))
            raise UnclearValues(f"the masks are coloured, but {legend.file} gives no colours.", guess)
        names = _indexed(look, legend, {_VOC_COLOURS[value] for value in look.values})
        by_colour = {colour: names[index] for colour, index in _VOC_COLOURS.items() if index in names}
        return by_colour, f"Mask colours are those of Pascal VOC, named by {legend.file}."
    names = _indexed(look, legend, look.values)
    if len(objects - {IGNORE}) and min(objects) > max(len(names), _MOST_UNNAMED):
        guess = dict(zip(_main_values(look), listed, strict=False))
        raise UnclearValues(f"the masks hold grey levels, but {legend.file} does not say which is which.", guess)
    return names, f"Mask values are named by {legend.file}, from {min(names)}: {names[min(names)]}; 255 is ignored."


def _indexed(look: Appearance, legend: Legend, used: set[int]) -> Names:
    """A list of bare names may start at 0, or leave the background out and start at 1."""
    if not legend.lines:
        return {IGNORE: None} | legend.names
    names, used = numbered(legend.lines, used, legend.file), used - {IGNORE}
    shifted = ({0: BACKGROUND} if 0 in used else {}) | {value + 1: name for value, name in names.items()}
    if not _LIKE_BACKGROUND.match(legend.lines[0]) and used - names.keys() == {max(shifted)}:
        if 0 in used and not _is_ground(look):
            raise UnclearValues(
                f"the masks hold one value more than {legend.file} has names.", names | {max(shifted): None}, shifted
            )
        return {IGNORE: None} | shifted
    _require_ground(look, legend, names, shifted)
    return {IGNORE: None} | names


def _is_ground(look: Appearance) -> bool:
    """Whether 0 behaves as a background does."""
    leads = sum(counts[0] == max(counts.values(), default=0) for counts in look.counts)
    zeros, pixels = sum(counts[0] for counts in look.counts), sum(counts.total() for counts in look.counts)
    return leads >= 0.7 * len(look.counts) and 2 * zeros > pixels


def _require_ground(look: Appearance, legend: Legend, names: Names, shifted: Names) -> None:
    first = names.get(0) or BACKGROUND
    is_listed = _LIKE_BACKGROUND.match(first) or BACKGROUND in map(class_key, legend.lines)
    if legend.lines and not is_listed and _is_ground(look):
        raise UnclearValues(
            f"{legend.file} starts with {first}, but 0 fills most of the masks, as a background would. "
            f"If it is one, put `background` in the first line. If not, number the lines, as in `0 {first}`.",
            shifted,
            names,
        )


def _require_one_way(look: Appearance) -> None:
    if look.values - {0} == {1, 255} and not any(counts[1] and counts[255] for counts in look.counts):
        both = {0: BACKGROUND, 1: "foreground", 255: "foreground"}
        raise UnclearValues("some masks mark objects with 1 and others with 255.", both, both | {255: None})


def _unnamed(look: Appearance) -> tuple[Names, str]:
    def name(value: int) -> str:
        return BACKGROUND if not value else described(value) if is_colour(value) or has_colours else f"class_{value}"

    objects, has_colours = look.values - {0}, any(map(is_colour, look.values))
    _require_one_way(look)
    if not look.is_lossy and (objects <= {255} or objects == {65535}):
        return {
            0: BACKGROUND,
            (full := max(objects, default=255)): "foreground",
        }, f"Masks are binary: {full} is foreground."
    if not look.is_lossy and objects <= {1, IGNORE}:
        return {0: BACKGROUND, 1: "foreground", IGNORE: None}, "Masks hold 1 for foreground; 255 is ignored."
    names: Names = {value: name(value) for value in sorted(look.values | {0})}
    if has_colours:
        names |= {value: f"#{value * 0x010101:06x}" for value in objects if not is_colour(value)}
    indices, instances = objects - {IGNORE}, {"*": "object"}
    if not has_colours and not look.is_lossy and _counts_objects(look):
        as_classes = [names] * (len(names) <= _MOST_UNNAMED)
        raise UnclearValues("each mask counts up from 1, so its values may number objects.", instances, *as_classes)
    if not look.is_lossy and max(indices, default=0) <= _MOST_UNNAMED:
        return names | {IGNORE: None}, "With no classes.txt, 0 is background and 255 is ignored."
    main = {value: names[value] for value in _main_values(look)}
    if look.is_lossy:
        raise UnclearValues("the masks are JPEG files that are not black and white, so their values are blurred.", main)
    if edges := look.edges_among(objects):
        main = {0: BACKGROUND, 255: "foreground"} if main.keys() <= {0, 255} and not has_colours else main
        others = [names] if len(names) <= _MOST_UNNAMED else [instances]
        raise UnclearValues(
            f"{len(edges)} values of the masks fill no area, so they may be blurred edges.", main, *others
        )
    if len(names) > _MOST_UNNAMED:
        raise UnclearValues(f"the masks hold {len(names)} different values, and no file names them.", instances)
    if has_colours:
        return names, (
            "With no labelmap.txt, each mask colour is a class and black is background. "
            'To name them, add a line such as classes: {"#ff0000": cat} to a source file with images and masks.'
        )
    if IGNORE in objects:
        raise UnclearValues(
            "the masks hold grey levels, so 255 may be a class or be ignored.", names, names | {IGNORE: None}
        )
    return names, "With no classes.txt, each grey level is a class and 0 is background."


def _counts_objects(look: Appearance) -> bool:
    """Classes are missing from a mask here and there. Numbers of objects have no gaps, and end anywhere."""
    numbers = [counts.keys() - {0, IGNORE} for counts in look.counts]
    tops = {max(own, default=0) for own in numbers}
    if any(len(own) < max(own, default=0) - 1 or (len(own) < max(own, default=0) < IGNORE) for own in numbers):
        return False
    return max(tops) >= _LEAST_INSTANCES and len(tops) > 2 and tops - {0} != {IGNORE - 1}


def _main_values(look: Appearance) -> list[int]:
    """In order, without edges and without what JPEG makes of a colour."""
    total: Counter[int] = Counter()
    for counts in look.counts:
        total.update(counts)
    edges, main = look.edges_among(look.values), list[int]()
    for value, pixels in total.most_common():
        is_new = not (main and look.is_lossy) or np.abs(as_rgb(main) - as_rgb([value])).max(1).min() > _SAME_COLOUR
        if value not in edges and is_new and (not look.is_lossy or pixels > 1e-3 * total.total()):
            main.append(value)
    return sorted(main[:IGNORE])
