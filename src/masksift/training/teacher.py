"""Networks that know only the masks: the baseline of every run, and the helpers of two pseudo-labelers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load, save

from masksift.artifacts import code_version
from masksift.cache import cache_folder, read_sealed, weights_identity, write_sealed
from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.networks.device import Compute
from masksift.networks.features import FeatureCache
from masksift.networks.segnet import SegNet
from masksift.training.inference import Inference
from masksift.training.loop import fit
from masksift.training.setup import new_network, planned

_SEED = 0  # not the run's, so that pseudo-labels serve every seed


def whole_image_features(dataset: Dataset, config: TrainConfig) -> FeatureCache:
    network = new_network(dataset, config, _SEED)
    network.spec = network.spec.untiled()
    return FeatureCache(network, Compute.choose(config.device, config.precision))


def trained_teacher(dataset: Dataset, samples: Sequence[Sample], config: TrainConfig) -> Inference:
    return Inference(masks_only(dataset, config, _SEED), dataset, samples, config)


def masks_only(dataset: Dataset, config: TrainConfig, seed: int, checkpoint: Path | None = None) -> SegNet:
    """The same network trained on the masks alone. Cached by them, so that more weak images do not retrain it."""
    config = config.model_copy(update={"method": "omni" if config.method == "omni" else "supervised"})
    network, compute = new_network(dataset, config, seed), Compute.choose(config.device, config.precision)
    masked = replace(dataset, samples=dataset.training("mask"))
    trunk = weights_identity(config.network.trunk)
    key = [code_version(), masked.samples, network.spec, config, seed, trunk, compute.device.type, str(compute.dtype)]
    file = cache_folder("teachers", key) / "weights.safetensors"
    if weights := read_sealed(file):
        if planned(masked, network.spec.layout, config, compute).trunk_steps:
            network.freeze_trunk(False)
        network.learning_part.load_state_dict(load(weights))
    else:
        fit(network, masked, None, config, seed, checkpoint)
        write_sealed(file, save(network.learning_part.state_dict()))
    return network
