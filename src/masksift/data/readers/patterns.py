"""Paths with {names} and *, as a source file gives them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from masksift.data.readers.listing import folded

CLASS_FIELD = "class"

_PART = re.compile(r"\{\s*([^{}/]*?)\s*\}|(\*\*/|\*)")


def fields_of(pattern: str) -> set[str]:
    return {name.lower() for name, _ in _PART.findall(pattern) if name}


class Pattern:
    """A name or a * stands for any part of one folder's or file's name, and **/ for any folders."""

    def __init__(self, text: str) -> None:
        self._groups = {name: f"g{number}" for number, name in enumerate(sorted(fields_of(text)))}
        self._ways = [re.compile(self._expression(folded(text), greed), re.DOTALL) for greed in ("", "?")]

    def matches(self, path: str) -> list[dict[str, str]]:
        """The names' values. In {id}_* they may be long or short, so there can be two answers."""
        if not (first := self._ways[0].fullmatch(key := folded(path))):
            return []
        spelled = path if len(path) == len(key) else key
        found = filter(None, (first, self._ways[1].fullmatch(key)))
        return [{name: spelled[slice(*match.span(group))] for name, group in self._groups.items()} for match in found]

    def _expression(self, text: str, greed: str) -> str:
        parts, end, met = [], 0, set()
        for match in _PART.finditer(text):
            parts.append(re.escape(text[end : match.start()]))
            if group := self._groups.get(match[1]):
                parts.append(f"(?P={group})" if group in met else f"(?P<{group}>[^/]+{greed})")
                met.add(group)
            else:
                parts.append("(?:.*/)?" if match[2] == "**/" else "[^/]*?")
            end = match.end()
        return "".join(parts) + re.escape(text[end:])


@dataclass
class Pairing:
    images: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # each one's masks, and their {class}
    faults: dict[str, list[str]] = field(default_factory=dict)  # masks that fit no image, or several


def paired(files: Iterable[str], images: str, masks: str) -> Pairing:
    """A file that fits both patterns is a mask."""
    result, shared = Pairing(), sorted(fields_of(images) & fields_of(masks))
    of_images, of_masks, by_key, found = Pattern(images), Pattern(masks), defaultdict(list), {}

    def key(values: dict[str, str]) -> tuple[str, ...]:
        return tuple(folded(values[name]) for name in shared)

    for file in files:
        if masks and (ways := of_masks.matches(file)):
            found[file] = ways
        elif ways := of_images.matches(file):
            result.images[file] = []
            for one in {key(way) for way in ways}:
                by_key[one].append(file)
    for mask, ways in found.items():
        way = next((way for way in ways if len(by_key[key(way)]) == 1), ways[0])
        if len(owners := by_key[key(way)]) == 1:
            result.images[owners[0]].append((mask, way.get(CLASS_FIELD, "") if CLASS_FIELD not in shared else ""))
        else:
            result.faults[mask] = owners
    return result
