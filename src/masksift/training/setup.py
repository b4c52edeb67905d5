"""The network and the method that a training starts with, and the images that the method gets."""

from collections.abc import Collection

import torch

from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.fingerprint import fingerprint, levels
from masksift.networks.device import Compute
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.runtime.errors import MasksiftError
from masksift.training.methods.method import Method, method_class
from masksift.training.plan import Plan, starts_frozen
from masksift.training.resolution import resolution
from masksift.training.streams import Stream, Streams, streams_of

_WIDTH, _WIDTH_BESIDE_DETAIL = 96, 128


def network_spec(dataset: Dataset, config: TrainConfig) -> NetworkSpec:
    data = fingerprint(dataset)
    sizes = resolution(dataset, data, config.network)
    return NetworkSpec(
        config=config.network,
        class_count=len(dataset.classes),
        mffa=method_class(config).uses_mffa(config),
        head_width=_WIDTH_BESIDE_DETAIL if sizes.trunk_size else _WIDTH,
        input=data.input,
        moments=levels(dataset, data.input).moments if sizes.trunk_size or data.input.bands else (),
        **sizes._asdict(),
    )


def new_network(dataset: Dataset, config: TrainConfig, seed: int) -> SegNet:
    """The method draws its own starting weights next, so call `fit` before anything else uses torch's generator."""
    if starts_frozen(config) and not config.network.pretrained:
        raise MasksiftError("A trunk with random weights cannot be frozen. Set train.freeze_trunk=false.")
    spec = network_spec(dataset, config)
    torch.manual_seed(seed)
    network = SegNet(spec)
    network.freeze_trunk(starts_frozen(config))
    return network


def make_method(network: SegNet, plan: Plan, compute: Compute, streams: Collection[Stream]) -> Method:
    compute.keep_freed_memory()
    compute.place(network.train().learning_part)
    method = method_class(plan)(network, plan, compute, streams)
    for module in method.modules if plan.compile and not network.frozen else ():
        if isinstance(module, SegNet):
            module.compile_trunk()
    return method


def used_streams(dataset: Dataset, pseudo_labels: PseudoLabelStore | None, config: TrainConfig) -> Streams:
    method = method_class(config)
    streams = streams_of(dataset, pseudo_labels if config.uses_pseudo_labels else None, method.uses_strokes)
    if not method.uses_unlabeled(config):
        streams.pop("unlabeled", None)
    if "masked" not in streams and method.needs_masks:
        raise MasksiftError(
            f"No training image has a mask, and {config.method} needs some. Add a few, or set train.method=omni. "
            "If all of them were held out for validation, lower data.val_share."
        )
    if streams.keys().isdisjoint({"masked", "sparse"}) and not any(sample.labels for sample in streams.get("weak", ())):
        raise MasksiftError(
            "No training image has a mask, a stroke or a pseudo-labelled box, so there is no class to learn. "
            "Label a few: `masksift review RUN --out DIR` picks the images."
        )
    if method.needs_withheld_masks and not all(sample.withheld for sample in streams.get("weak", ())):
        raise MasksiftError(f"{config.method} needs every weak image's true mask. Give them in data.withheld_sources.")
    return streams
