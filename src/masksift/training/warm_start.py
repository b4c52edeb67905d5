"""A network that goes on from an earlier run's, perhaps with other classes."""

from pathlib import Path

import torch

from masksift.config import NetworkConfig, TrainConfig
from masksift.data.records import class_key
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.networks.trunks import architecture_of
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import read_manifest, require_undamaged
from masksift.training.plan import Plan, starts_frozen

_STEP_SHARE, _STEP_SHARE_FOR_NEW_CLASSES = 0.25, 0.5  # of a cold start's
_RATE_SHARE = 0.5
_BY_CLASS = ("head.classifier.", "head.detail.last.1.")


def continued(model: Path, classes: list[str], config: TrainConfig, mffa: bool, seed: int) -> SegNet:
    """It keeps the earlier network's shape, resolution and input spec. Classes are matched by name."""
    require_undamaged(model)
    earlier = SegNet.load(model)
    _require_same_network(earlier.spec, config.network, mffa)
    torch.manual_seed(seed)
    network = SegNet(earlier.spec.model_copy(update={"class_count": len(classes)}))
    rows = {class_key(name): row for row, name in enumerate(read_manifest(model).classes)}
    weights, learned = network.state_dict(), earlier.state_dict()
    for name, tensor in weights.items():
        if not name.startswith(_BY_CLASS):
            tensor.copy_(learned[name])
            continue
        for row, key in enumerate(map(class_key, classes)):
            if key in rows:
                tensor[row] = learned[name][rows[key]]
    network.freeze_trunk(starts_frozen(config))
    return network


def shortened(config: TrainConfig, cold: Plan, model: Path, classes: list[str]) -> TrainConfig:
    has_new = not set(map(class_key, classes)) <= set(map(class_key, read_manifest(model).classes))
    steps = config.steps or round(cold.steps * (_STEP_SHARE_FOR_NEW_CLASSES if has_new else _STEP_SHARE))
    optimizer = config.optimizer.model_copy(update={"rate": config.optimizer.rate * _RATE_SHARE})
    return config.model_copy(update={"steps": steps, "optimizer": optimizer})


def _require_same_network(earlier: NetworkSpec, wanted: NetworkConfig, mffa: bool) -> None:
    """A setting that is left at its default follows the earlier run."""
    asked = wanted.model_dump(exclude_defaults=True, exclude={"pretrained"})
    if "trunk" in asked:
        asked["trunk"] = architecture_of(wanted.trunk)
    had = earlier.config.model_dump() | {"detail": earlier.has_detail}
    differing = [f"train.network.{key}" for key, value in asked.items() if value != had[key]]
    if differing := differing + ["train.method"] * (mffa != earlier.mffa):
        raise MasksiftError(
            f"train.start_from keeps that run's network, but {differing[0]} asks for another. Remove one of the two."
        )
