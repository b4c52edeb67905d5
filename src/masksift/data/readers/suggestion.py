"""A source file that would read what detection refuses, worked out from the files' names."""

import os
import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from masksift.data.readers.appearance import described
from masksift.data.readers.listing import Listing, grouped
from masksift.data.readers.patterns import Pattern, paired
from masksift.data.readers.source_file import SOURCE_FILE, source_text

_MOST_FILES, _MOST_FAMILIES, _MOST_SETS = 2000, 4, 8
_TOKENS = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
_FIRST_WORD = re.compile(r"^([^\W\d_]+)")
_LAST_WORD = re.compile(r"[-_ .]([^-_ .]*[^\W\d_][^-_ .]*)\.\w+$")

Part = tuple[str, list[str], str]  # of a path: what all files start with, what differs, and what they end with


def families(files: Iterable[str]) -> list[list[str]]:
    """Files that play one role, the most numerous first. They share their folder's name, suffix, and a word."""
    found: list[list[str]] = []
    for alike in grouped(files, _kind_of).values():
        by_word = (grouped(alike, partial(_word, pattern)) for pattern in (_LAST_WORD, _FIRST_WORD))
        roles = (
            groups for groups in by_word if 1 < len(groups) <= _MOST_FAMILIES and min(map(len, groups.values())) > 1
        )
        found += next(roles, {"": alike}).values()
    return sorted(found, key=len, reverse=True)


def advice(
    listing: Listing,
    photos: Sequence[str],
    mask_sets: Sequence[Sequence[str]],
    readings: Sequence[Mapping[Any, str | None]] = (),
) -> str:
    """The first set of masks and the first reading of their values, with the others as comments."""
    classes = [
        {key if key == "*" else described(key): name or "ignore" for key, name in one.items()} for one in readings
    ]
    if source := listing.source_file:
        start, paths = f"Give the classes in {source.path}", [("", "")]
    else:
        start = f"To say how it is meant, check this and save it as {listing.shown(SOURCE_FILE)}"
        paths = _choices(listing, photos, mask_sets) or [(_pattern(_parts(photos), {}), "")]
    lines = source_text(*paths[0], classes[0] if classes else {}).splitlines()[bool(source) :]
    for other in paths[1:]:
        lines += ["# or", *(f"# {line}" for line in source_text(*other, {}).splitlines() if line not in lines)]
    for reading in classes[1:]:
        lines += ["# or", f"# {source_text('', '', reading).splitlines()[-1]}"]
    return f"{start}:\n" + textwrap.indent("\n".join(lines), "    ")


def _kind_of(file: str) -> str:
    folder = re.sub(r"\d+", "", posixpath.basename(posixpath.dirname(file)))
    return f"{file.count('/')}/{folder}/{posixpath.splitext(file)[1].lower()}"


def _choices(listing: Listing, photos: Sequence[str], mask_sets: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """Sets that show different images, such as those of two splits, are one. Sets of the same images are rivals."""
    known, by_depth = set(photos), grouped(photos, lambda file: str(file.count("/")))
    candidates = [*by_depth.values(), *families(photos)[:_MOST_FAMILIES]]

    @cache
    def merit(patterns: tuple[str, str]) -> tuple[int, int]:
        pairing = paired(listing.images, *patterns)
        masked = sum(map(bool, pairing.images.values()))
        return masked - len(pairing.faults) - len(pairing.images.keys() - known), len(pairing.images)

    def best(masks: Sequence[str]) -> tuple[str, str]:
        nearest_first = sorted(candidates, key=lambda one: -len(os.path.commonprefix([one[0], masks[0]])))  # noqa: RUF071
        return max((_patterns(one, masks) for one in nearest_first), key=merit)

    sets: list[list[str]] = []
    for masks in mask_sets[:_MOST_SETS]:
        gain = merit(best(masks))[0]
        for earlier in sets:
            is_covered = Pattern(best(earlier)[1]).matches(masks[0])
            if is_covered or (gain > 0 and merit(best([*earlier, *masks]))[0] > merit(best(earlier))[0] + gain / 2):
                earlier += masks
                break
        else:
            sets.append(list(masks))
    if len(mask_sets) > _MOST_SETS:  # their folders are named after the images
        by_ending = grouped((mask for masks in mask_sets for mask in masks), _ending)
        sets = sorted(by_ending.values(), key=len, reverse=True)
    return list(dict.fromkeys(map(best, sets[:_MOST_FAMILIES])))


def _word(pattern: re.Pattern[str], file: str) -> str:
    return match[1] if (match := pattern.search(posixpath.basename(file))) else ""


def _ending(file: str) -> str:
    return match[0] if (match := _LAST_WORD.search(file)) else posixpath.splitext(file)[1]


def _patterns(photos: Sequence[str], masks: Sequence[str]) -> tuple[str, str]:
    """A varying part of the masks' paths gets the name of the images' part whose values it holds."""
    ours, theirs = _parts(photos), _parts(masks)
    if len(masks) == 1 < len(photos):  # nothing shows which part of a lone mask's name varies
        theirs[-2] = ("", [theirs[-2][0]], "")
    image_names: dict[int, str] = {}
    mask_names: dict[int, str] = {}
    for place, (_, values, _) in enumerate(theirs):
        for own, (_, known, _) in enumerate(ours) if values else ():
            if known and (around := _around(set(known), values[:_MOST_FILES])):
                name = next((image_names[other] for other in image_names if ours[other][1] == known), None)
                image_names[own] = name or f"{{id{len(set(image_names.values())) + 1 if image_names else ''}}}"
                mask_names[place] = around.replace("{}", image_names[own])
                break
    for own, (_, known, _) in enumerate(ours):  # S07/S07.png
        if twin := next((name for other, name in image_names.items() if ours[other][1] == known), None):
            image_names[own] = twin
    return _pattern(ours, image_names), _pattern(theirs, mask_names)


def _around(known: set[str], values: Sequence[str]) -> str:
    """How most of `values` hold one of `known`: as `{}`, or with more before or after it."""

    def way(value: str) -> str:
        cuts = [match.start() for match in re.finditer(r"[-_ .]", value)]
        after = (f"{{}}{value[cut]}*" for cut in reversed(cuts) if value[:cut] in known)
        before = (f"*{value[cut]}{{}}" for cut in cuts if value[cut + 1 :] in known)
        return "{}" if value in known else next(after, next(before, ""))

    ways = Counter(map(way, values))
    return "" if 2 * ways.pop("", 0) > len(values) else ways.most_common(1)[0][0]


def _parts(files: Sequence[str]) -> list[Part]:
    depth = Counter(file.count("/") for file in files).most_common(1)[0][0]
    split = [posixpath.splitext(file) for file in files if file.count("/") == depth]
    columns = list(zip(*((*stem.split("/"), suffix) for stem, suffix in split), strict=True))
    parts = []
    for number, column in enumerate(columns):
        tokens = [_TOKENS.findall(name) for name in column]
        start = os.path.commonprefix(tokens)  # noqa: RUF071 - of lists
        if len(set(column)) > 1:
            start = start[: min(map(len, tokens)) - 1]
        end = os.path.commonprefix([one[len(start) + 1 :][::-1] for one in tokens])[::-1]  # noqa: RUF071
        values = ["".join(one[len(start) : len(one) - len(end)]) for one in tokens] if len(set(column)) > 1 else []
        parts.append(("".join(start), values, "".join(end) + "/" * (number < depth)))
    return parts


def _pattern(parts: Sequence[Part], names: Mapping[int, str]) -> str:
    return "".join(
        start + names.get(place, "*" if values else "") + end for place, (start, values, end) in enumerate(parts)
    )
