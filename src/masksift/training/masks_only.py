"""Networks that know only the masks: the baselines of a run, and the helpers of the pseudo-labelers."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load

from masksift import training
from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.imaging import Layout
from masksift.networks.device import Compute
from masksift.networks.features import FeatureCache
from masksift.networks.segnet import SegNet, weights_of
from masksift.runtime.errors import MasksiftError
from masksift.storage.artifacts import digest_of
from masksift.storage.cache import cache_folder, read_sealed, write_sealed
from masksift.training.inference import Inference
from masksift.training.loop import fit
from masksift.training.methods.method import method_class
from masksift.training.plan import Plan, least_steps, planned
from masksift.training.setup import new_network
from masksift.training.streams import streams_of

_FAR_LONGER = 1.5
_SEED = 0  # not the run's, so that pseudo-labels serve every seed


def whole_image_features(dataset: Dataset, config: TrainConfig) -> FeatureCache:
    if not config.network.pretrained:
        raise MasksiftError("Labelling needs a pretrained trunk. Set pseudo_label.teacher.network.pretrained=true.")
    coarse = config.network.model_copy(update={"detail": False})
    network = new_network(dataset, config.model_copy(update={"network": coarse}), _SEED)
    network.spec = network.spec.untiled()
    return FeatureCache(network, Compute.choose(config.device, config.precision))


def trained_teacher(dataset: Dataset, samples: Sequence[Sample], config: TrainConfig) -> Inference:
    return Inference(masks_only(dataset, config, _SEED), dataset, samples, config)


def baseline_configs(config: TrainConfig, plan: Plan, layout: Layout) -> Iterator[TrainConfig]:
    """The schedule and optimiser of the run's `plan`, and those that the masks alone would get.

    Which is best depends on the data, since a long schedule may overfit a few masks.
    """
    name = ("muon" if plan.prefers_muon else "adamw") if config.optimizer.name == "auto" else config.optimizer.name
    same = {"steps": plan.steps, "batch_size": plan.batch_of("masked"), "augment": plan.augment}
    yield config.model_copy(update=same | {"optimizer": config.optimizer.model_copy(update={"name": name})})
    if (
        config.steps is None
        and plan.steps * plan.batch_of("masked") > _FAR_LONGER * least_steps(layout) * plan.batch_size
    ):
        yield config.model_copy(update={"augment": plan.augment})


def masks_only(dataset: Dataset, config: TrainConfig, seed: int, checkpoints: Path | None = None) -> SegNet:
    """The same network trained on the masks alone. It is cached by the masks and the schedule."""
    if not method_class(config).works_on_masks_alone:
        config = config.model_copy(update={"method": "supervised"})
    network, compute = new_network(dataset, config, seed), Compute.choose(config.device, config.precision)
    masked = replace(dataset, samples=dataset.training("mask"))
    plan = planned(masked, streams_of(masked, None), network.spec.layout, config, compute)
    start = hashlib.sha256(weights_of(network)).hexdigest()
    key = [training.REVISION, masked.training_digest(), network.spec, start, plan, seed, compute.arithmetic]
    file, checkpoint = cache_folder("teachers", key) / "weights.safetensors", None
    if checkpoints:
        checkpoint = checkpoints / f"{digest_of(key)[:16]}.pt"
    if weights := read_sealed(file):
        network.freeze_trunk(network.frozen and not plan.trunk_steps)
        network.learning_part.load_state_dict(load(weights))
    else:
        fit(network, masked, None, config, seed, checkpoint)
        write_sealed(file, weights_of(network.learning_part))
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    return network.eval()
