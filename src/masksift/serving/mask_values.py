"""Within one model repository, a class keeps its mask value for good."""

from collections.abc import Iterable, Mapping

from masksift.data.records import MAX_CLASSES, class_key
from masksift.inference.model_card import ModelCard
from masksift.runtime.errors import MasksiftError


def with_lasting_values(card: ModelCard, earlier: Iterable[ModelCard], renamed: Mapping[str, str]) -> ModelCard:
    """`earlier` holds the cards of all versions, oldest first, and `renamed` an output's former name by its new one."""
    names: list[str] = []
    value_of: dict[str, int] = {}
    for old in earlier:
        if old.values is None:  # format 1 numbered the classes anew each time
            value_of = {key: value for key, value in value_of.items() if value >= len(old.classes)}
        names[: len(old.classes)] = old.classes
        values = range(len(old.classes)) if old.values is None else old.values
        value_of |= {class_key(old.classes[value]): value for value in values}
    claims = {name: value_of.get(class_key(renamed.get(name, name))) for name in card.outputs}

    def holds(name: str) -> bool:
        return (value := claims[name]) is not None and class_key(names[value]) == class_key(renamed.get(name, name))

    given: dict[str, int] = {}
    for name in sorted(card.outputs, key=lambda name: not holds(name)):  # a former name yields to the present one
        value = claims[name]
        given[name] = len(names) if value is None or value in given.values() else value
        names[given[name] : given[name] + 1] = [name]
    if len(names) > MAX_CLASSES:
        raise MasksiftError(f"This repository has used up its {MAX_CLASSES} mask values. Deploy to a new --out folder.")
    return card.model_copy(update={"classes": names, "values": [given[name] for name in card.outputs]})
