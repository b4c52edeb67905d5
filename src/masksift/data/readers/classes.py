"""One list of classes for all sources, joined by name."""

import unicodedata
from collections.abc import Iterable

from masksift.config import DataConfig
from masksift.data.records import BACKGROUND, IGNORE, MAX_CLASSES, class_key
from masksift.runtime.errors import MasksiftError
from masksift.runtime.text import CONTROL


class ClassList:
    """Background comes first, then classes in the order in which sources name them, as first spelled."""

    def __init__(self, names: Iterable[str], add_background: bool, config: DataConfig) -> None:
        found = dict.fromkeys(names)
        self._renamed = {class_key(old): new for old, new in config.rename.items()}
        self._ignored = set(map(class_key, config.ignore))
        known = {class_key(name) for name in (*found, *config.rename.values(), BACKGROUND)}
        if unknown := [name for name in (*config.rename, *config.ignore) if class_key(name) not in known]:
            raise MasksiftError(
                f"data.rename or data.ignore names {', '.join(unknown)}, which no source has. "
                f"The sources' classes are: {', '.join(found)}."
            )
        spellings = {BACKGROUND: BACKGROUND}
        kept = [name for name in map(self._final_name, [BACKGROUND] * add_background + list(found)) if name]
        for name in kept:
            spellings.setdefault(class_key(name), name)
        if BACKGROUND not in map(class_key, kept):
            del spellings[BACKGROUND]
        if len(spellings) > MAX_CLASSES:
            raise MasksiftError(
                f"The sources name {len(spellings)} classes, and the limit is {MAX_CLASSES}. "
                "Merge some with data.rename, or drop them with data.ignore."
            )
        self.names = list(spellings.values())
        indices = {key: index for index, key in enumerate(spellings)}
        finals = {name: self._final_name(name) for name in found}
        self._labels = {name: indices[class_key(final)] for name, final in finals.items() if final}

    def label(self, name: str | None) -> int:
        return IGNORE if name is None else self._labels.get(name, IGNORE)

    def _final_name(self, name: str) -> str | None:
        final = unicodedata.normalize(
            "NFC", " ".join(CONTROL.sub(" ", self._renamed.get(class_key(name), name)).split())
        )
        return None if {class_key(name), class_key(final)} & self._ignored else final or "unnamed"
