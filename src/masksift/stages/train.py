"""Train: fit the network to the masks and whatever else the method uses, and its baselines to the masks alone."""

import csv
import os
import tempfile
from pathlib import Path
from typing import Any

from masksift.config import NetworkConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.history import IMAGES_FILE, stored_images
from masksift.data.lineage import trained_images, training_images
from masksift.evaluation.baselines import BASELINES
from masksift.runtime.progress import say
from masksift.runtime.tracking import training_of
from masksift.storage.artifacts import (
    MANIFEST,
    Recipe,
    building,
    current_manifests,
    digest_of,
    is_current,
    read_manifest,
    recipe_for,
    require_undamaged,
)
from masksift.storage.cache import weights_identity
from masksift.storage.run_folder import CURVES_FILE, RunFolder
from masksift.training import REVISION

_KNOWN_TO_EXPORT = NetworkConfig().model_dump(include={"trunk", "head"})


def start_digest(run: Path | None) -> str | None:
    return read_manifest(model).digest if (model := _model_of(run)) else None


def _model_of(run: Path | None) -> Path | None:
    return model if run and ((model := RunFolder(run).stage("train")) / MANIFEST).exists() else None


def train_key(config: TrainConfig, seed: int) -> dict[str, Any]:
    weights = weights_identity(config.network.trunk)
    return {"train": config, "seed": seed, "weights": weights, "start": start_digest(config.start_from)}


def train_recipe(dataset: Path, pseudo_labels: Path, validation: Path, config: TrainConfig, seed: int) -> Recipe:
    """The checks must have passed, but neither they nor the validation images decide the model."""
    current_manifests([dataset, pseudo_labels, validation])
    recipe = recipe_for(
        "model", REVISION, {"training": dataset, "pseudo_labels": pseudo_labels}, train_key(config, seed)
    )
    if model := _model_of(config.start_from):  # a run that starts from itself is done once nothing else changes
        own = read_manifest(model).recipe
        if own == recipe.model_copy(update={"config": recipe.config | {"start": own.config.get("start")}}):
            return own
    return recipe


def train(
    dataset: Path, pseudo_labels: Path, validation: Path, checkpoints: Path, out: Path, config: TrainConfig, seed: int
) -> None:
    """Under torchrun, call it in every process."""
    if "WORLD_SIZE" not in os.environ and is_current(
        out, train_recipe(dataset, pseudo_labels, validation, config, seed)
    ):
        return  # without importing torch
    from masksift.networks.device import Compute
    from masksift.networks.distributed import process_group

    with process_group(Compute.choose(config.device, config.precision).device):
        if not is_current(out, recipe := train_recipe(dataset, pseudo_labels, validation, config, seed)):
            require_undamaged(pseudo_labels)
            _train(dataset, PseudoLabelStore(pseudo_labels), checkpoints, out, recipe, config, seed)


def _train(
    ingested: Path,
    pseudo_labels: PseudoLabelStore,
    checkpoints: Path,
    out: Path,
    recipe: Recipe,
    config: TrainConfig,
    seed: int,
) -> None:
    from masksift.exporting.onnx_graph import export_checked
    from masksift.networks.device import Compute
    from masksift.networks.distributed import rank
    from masksift.networks.segnet import weights_of
    from masksift.reviewing.inspection import inspect
    from masksift.training.checkpoints import explain_other_checkpoints
    from masksift.training.inference import Inference
    from masksift.training.loop import fit
    from masksift.training.masks_only import baseline_configs, masks_only
    from masksift.training.methods.method import method_class
    from masksift.training.plan import planned
    from masksift.training.setup import network_spec, new_network, used_streams
    from masksift.training.warm_start import continued, shortened

    dataset, compute, network = Dataset.load(ingested), Compute.choose(config.device, config.precision), None
    streams, seen = used_streams(dataset, pseudo_labels, config), trained_images(config.start_from)
    if start := _model_of(config.start_from):
        say(f"Going on from the network of {config.start_from}.")
        network = continued(start, dataset.classes, config, method_class(config).uses_mffa(config), seed)
        config = shortened(
            config, planned(dataset, streams, network.spec.layout, config, compute), start, dataset.classes
        )
    elif config.start_from:
        say(f"warning: train.start_from names {config.start_from}, which has no network, so training starts afresh.")
    spec = network.spec if network else network_spec(dataset, config)
    plan = planned(dataset, streams, spec.layout, config, compute)
    # What the settings leave open follows from the machine, so that is part of the name.
    checkpoint = checkpoints / f"{digest_of([recipe, spec, plan])[:16]}.pt"
    explain_other_checkpoints(checkpoint)
    if rank() == 0 and not start and config.network.model_dump(include={"trunk", "head"}) != _KNOWN_TO_EXPORT:
        with tempfile.TemporaryDirectory() as scratch:  # better to learn now than after hours that it cannot ship
            export_checked(new_network(dataset, config, seed), dataset.classes, Path(scratch) / "trial.onnx")
    baselines = {}
    has_baseline = config.baseline and not start and "masked" in streams and len(streams) > 1
    for own in baseline_configs(config, plan, spec.layout) if has_baseline else ():
        name = own.optimizer.name if own.steps else "short"
        say(f"First a baseline from the masks alone ({name}).")
        baselines[name] = weights_of(masks_only(dataset, own, seed, checkpoints / BASELINES).learning_part)
    network = network or new_network(dataset, config, seed)
    with training_of(digest_of(recipe)):
        fitted = fit(network, dataset, pseudo_labels, config, seed, checkpoint)
    inference = Inference(network, dataset, dataset.training(), config)
    if rank() == 0:
        with building(out, recipe, dataset.classes) as staging:
            network.save(staging)
            (staging / IMAGES_FILE).write_bytes(stored_images(list(dict.fromkeys(seen + training_images(ingested)))))
            inspect(inference, dataset, pseudo_labels, fitted.cam_net).save(staging)
            for name, weights in baselines.items():
                (staging / BASELINES).mkdir(exist_ok=True)
                (staging / BASELINES / f"{name}.safetensors").write_bytes(weights)
            with (staging / CURVES_FILE).open("w", encoding="utf-8", newline="") as stream:
                writer = csv.DictWriter(stream, list({name: None for point in fitted.curves for name in point}))
                writer.writeheader()
                writer.writerows(fitted.curves)
        checkpoint.unlink(missing_ok=True)
