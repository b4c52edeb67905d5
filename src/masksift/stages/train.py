"""Train: fit the network to the masks and whatever else the method uses, and its baseline to the masks alone."""

import csv
import os
import tempfile
from pathlib import Path

from masksift.artifacts import Recipe, building, digest_of, is_current, recipe_for
from masksift.cache import weights_identity
from masksift.config import NetworkConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.pseudo_label_store import PseudoLabelStore
from masksift.progress import say

CURVES_FILE, BASELINE_FILE = "curves.csv", "baseline.json"

_KNOWN_TO_EXPORT = NetworkConfig().model_dump(include={"trunk", "head"})


def train(
    dataset: Path, pseudo_labels: Path, validation: Path, checkpoints: Path, out: Path, config: TrainConfig, seed: int
) -> None:
    """Under torchrun, call it in every process."""

    def recipe() -> Recipe:
        settings = {"train": config, "seed": seed, "weights": weights_identity(config.network.trunk)}
        inputs = {"dataset": dataset, "pseudo_labels": pseudo_labels, "validation": validation}
        wanted = recipe_for("model", inputs, settings)
        del wanted.inputs["validation"]  # it has to be current, but a new warning is no reason to train again
        return wanted

    if "WORLD_SIZE" not in os.environ and is_current(out, recipe()):
        return  # without importing torch
    from masksift.networks.device import Compute
    from masksift.networks.distributed import process_group

    with process_group(Compute.choose(config.device, config.precision).device):
        if not is_current(out, wanted := recipe()):
            _train(Dataset.load(dataset), PseudoLabelStore(pseudo_labels), checkpoints, out, wanted, config, seed)


def _train(
    dataset: Dataset,
    pseudo_labels: PseudoLabelStore,
    checkpoints: Path,
    out: Path,
    recipe: Recipe,
    config: TrainConfig,
    seed: int,
) -> None:
    from masksift.export.onnx_graph import export_checked
    from masksift.networks.device import Compute
    from masksift.networks.distributed import rank
    from masksift.reviewing.inspection import inspect
    from masksift.training.inference import Inference
    from masksift.training.loop import fit, streams_of
    from masksift.training.setup import new_network, planned
    from masksift.training.teacher import masks_only

    streams = streams_of(dataset, pseudo_labels, config)
    network, compute = new_network(dataset, config, seed), Compute.choose(config.device, config.precision)
    if rank() == 0 and config.network.model_dump(include={"trunk", "head"}) != _KNOWN_TO_EXPORT:
        with tempfile.TemporaryDirectory() as scratch:  # better to learn now than after hours that it cannot ship
            export_checked(network, dataset.classes, Path(scratch) / "trial.onnx")
    # What the settings leave open follows from the machine, so that is part of the name.
    key = [recipe, network.spec, network.frozen, planned(dataset, network.spec.layout, config, compute)]
    checkpoint, baseline_checkpoint = (checkpoints / f"{digest_of([key, part])[:16]}.pt" for part in range(2))
    baseline = None
    if config.baseline and dataset.validation and "masked" in streams and len(streams) > 1:
        say("First the baseline, from the masks alone.")
        baseline = Inference(
            masks_only(dataset, config, seed, baseline_checkpoint), dataset, dataset.validation, config
        )
    fitted = fit(network, dataset, pseudo_labels, config, seed, checkpoint)
    inference = Inference(network, dataset, dataset.training(), config)
    if rank() == 0:
        with building(out, recipe, dataset.classes) as draft:
            network.save(draft)
            inspect(inference, dataset, pseudo_labels, fitted.cam_net).save(draft)
            if baseline:
                (draft / BASELINE_FILE).write_text(baseline.evaluation().model_dump_json(), "ascii")
            with (draft / CURVES_FILE).open("w", encoding="utf-8", newline="") as stream:
                writer = csv.DictWriter(stream, list({name: None for point in fitted.curves for name in point}))
                writer.writeheader()
                writer.writerows(fitted.curves)
        for file in (checkpoint, baseline_checkpoint):
            file.unlink(missing_ok=True)
