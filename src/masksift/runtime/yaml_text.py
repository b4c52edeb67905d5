"""YAML as users write it."""

from typing import Any

import yaml

from masksift.runtime.errors import MasksiftError


class UniqueKeyLoader(yaml.SafeLoader):
    """YAML lets a repeated key win silently, which would drop a whole section of settings."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, UniqueKeyLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise MasksiftError(f"{origin}: not valid YAML ({cause}). Correct it and save it as UTF-8.") from error
