import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image

import masksift
from masksift import MasksiftError
from masksift.config import (
    METHODS,
    ChecksConfig,
    Config,
    DataConfig,
    MethodEntry,
    PseudoLabelConfig,
    TrainConfig,
    load_config,
)
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.imaging import Layout, Picture
from masksift.stages.ingest import ingest
from masksift.stages.pseudo_label import pseudo_label
from masksift.training import loop
from masksift.training.batches import Schedule
from masksift.training.losses import pixel_losses, soft_cross_entropy
from masksift.training.masks_only import baseline_configs
from masksift.training.methods.metaseg import MetaSeg
from masksift.training.methods.method import Method
from masksift.training.methods.omni import Omni
from masksift.training.setup import new_network
from masksift.training.views import Views
from tests import toys
from tests.runs import PROJECT, QUICK


def prepare(folder, data, labels):
    ingest(folder / "repository", folder / "dataset", folder / "dataset", data, ChecksConfig())
    pseudo_label(folder / "dataset", folder / "labels", labels)
    return Dataset.load(folder / "dataset"), PseudoLabelStore(folder / "labels")


@pytest.fixture(scope="module")
def rectangles(demo, tmp_path_factory):
    return prepare(
        tmp_path_factory.mktemp("prepared"), DataConfig(sources=[demo]), PseudoLabelConfig(labeler="rectangle")
    )


def trained(data, seed=0, checkpoint=None, **settings):
    config = toys.train_config(**{"steps": 10, "network__image_size": 112} | settings)
    network = new_network(data[0], config, seed)
    return network, loop.fit(network, *data, config, seed, checkpoint).curves


def same(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_an_interrupted_training_resumes_to_the_same_model(rectangles, tmp_path, monkeypatch):
    undisturbed, curves = trained(rectangles)
    steps, real_step = [], Omni.step

    def fail_once(self, step, batches):
        steps.append(step)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return real_step(self, step, batches)

    monkeypatch.setattr(Omni, "step", fail_once)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(rectangles, checkpoint=tmp_path / "state.pt")
    resumed, resumed_curves = trained(rectangles, checkpoint=tmp_path / "state.pt")
    assert steps == [*range(6), *range(5, 10)]
    assert same(resumed, undisturbed)
    assert resumed_curves == curves
    assert not same(trained(rectangles, seed=1)[0], undisturbed)


@pytest.mark.slow
def test_cam_net_learns_to_distrust_the_corners_of_rectangles(rectangles, monkeypatch):
    last, real_step = {}, MetaSeg.step
    monkeypatch.setattr(MetaSeg, "step", lambda *call: last.update(call=call) or real_step(*call))
    _, curves = trained(rectangles, steps=200, method="metaseg")
    method, _, batches = last["call"]
    batch = batches["masked"]
    weights = method.cam_net([level.float() for level in batch.inputs.features], batch.pseudo.guess).sigmoid()
    right = batch.pseudo.guess == batch.evidence.guess
    assert weights[batch.guessed & right].mean() > weights[batch.guessed & ~right].mean() + 0.3
    assert 0.3 < curves[-1]["weight_mean"] < 0.9
    assert curves[-1]["weight_spread"] > 0.15


def test_the_trunk_is_frozen_on_a_cpu_unless_told_otherwise(rectangles):
    start = new_network(rectangles[0], toys.train_config(network__image_size=112), 0)
    assert same(trained(rectangles, steps=1, device="cpu")[0].trunk, start.trunk)
    assert not same(trained(rectangles, steps=1, batch_size=2, freeze_trunk=False)[0].trunk, start.trunk)


@pytest.mark.parametrize("sizes", [{"size": (96, 128)}, {"size": (64, 64), "canvas": (128, 160)}])
def test_augmented_labels_stay_on_their_objects(rectangles, sizes):
    dataset, _ = rectangles
    sample = dataset.training("mask")[0]
    dataset = Dataset(dataset.roots, dataset.classes, [sample])
    dataset.picture = lambda one, _: Picture(Image.fromarray(dataset.true_mask(one) * 60).convert("RGB"), one.size)
    config = toys.train_config(
        loss_stride=1, augment__flip=True, augment__photometric=False, augment__scale=[0.5, 2], augment__crop_size=90
    )
    for seed in range(8):
        view = Views(dataset, None, None, toys.spec(**sizes), config).draw(sample, np.random.default_rng(seed))
        seen, truth = (view.inputs.pixels[..., 0] / 60).round(), view.planes[0]
        assert (seen == truth)[truth != 255].float().mean() > 0.97


def test_a_diverging_loss_stops_training(rectangles):
    with pytest.raises(MasksiftError, match="no longer finite"):
        trained(rectangles, optimizer__name="sgd", optimizer__rate=1e12)


def test_curves_are_logged(finished_run):
    with (finished_run / "stages/train/curves.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) * 0.7
    assert {"step", "weak_loss", "calibration_loss", "weight_mean", "weight_spread"} <= set(rows[0])


@pytest.mark.parametrize("recipe", sorted(PROJECT.glob("models/*-*.yaml")), ids=lambda file: file.stem)
@pytest.mark.slow
def test_each_paper_recipe_takes_a_few_steps(recipe, demo, tmp_path):
    """Its own network, method, labeler and optimiser, with random weights on tiny images."""
    tiny = {"steps": 2, "batch_size": 2, "network.image_size": 64, "augment.crop_size": 33, "network.pretrained": False}
    settings = {
        f"{section}.{key}": value for section in ("train", "pseudo_label.teacher") for key, value in tiny.items()
    }
    config = load_config(recipe).with_settings(settings | {"data.sources": [demo], "data.val": None})
    if config.pseudo_label.labeler == "bap":  # it pools a pretrained trunk's features
        config = config.with_settings({"pseudo_label.teacher.network": {"image_size": 112}})
    dataset, labels = prepare(tmp_path, config.data, config.pseudo_label)
    curves = loop.fit(new_network(dataset, config.train, 0), dataset, labels, config.train, 0).curves
    assert [point["step"] for point in curves] == [1, 2]
    assert ("meta_loss" if config.train.method == "metaseg" else "correction_loss") in curves[-1]


@pytest.mark.slow
def test_float32_follows_the_same_curve_as_bf16(rectangles):
    exact, fast = (trained(rectangles, precision=precision)[1][-1]["loss"] for precision in ("float32", "bf16"))
    assert fast == pytest.approx(exact, rel=0.05)


def test_loader_workers_yield_the_batches_of_the_main_process(rectangles):
    dataset, labels = rectangles
    plan = toys.train_config(batch_size=2)
    views = Views(dataset, labels, None, toys.spec(size=(56, 56)), plan)
    schedule = Schedule({"weak": dataset.training("boxes")}, lambda step: ["weak"], views, plan, 0)
    alone, helped = (list(schedule.load(range(3), toys.FLOAT64, workers)) for workers in (0, 1))
    for first, second in zip(alone, helped, strict=True):
        torch.testing.assert_close(*((one["weak"].inputs.pixels, *one["weak"].evidence) for one in (first, second)))


CURVES = json.loads((PROJECT / "tests/fixtures/curves.json").read_text())


@pytest.mark.parametrize("case", CURVES["cases"])
def test_each_method_follows_its_recorded_curve(case, demo, tmp_path):
    """If a change is meant to move these, record them again and raise `training.REVISION`."""
    recorded = CURVES["cases"][case]
    config = Config().with_settings(CURVES["settings"] | recorded["settings"] | {"data.sources": [demo]})
    dataset, labels = prepare(tmp_path, config.data, config.pseudo_label)
    if case == "ideal-weights":
        dataset.samples = [sample for sample in dataset.samples if sample.mask]
    curves = loop.fit(new_network(dataset, config.train, 0), dataset, labels, config.train, 0).curves
    assert [point["loss"] for point in curves] == pytest.approx(recorded["loss"], rel=0.01)


class EntropyMinimisation(Method):
    @classmethod
    def uses_unlabeled(cls, config):
        return True

    def step(self, step, batches):
        masked, guesses = (self.network.trace(batches[name].inputs).logits for name in ("masked", "unlabeled"))
        entropy = soft_cross_entropy(guesses, guesses)
        loss = pixel_losses(masked, batches["masked"].evidence.guess).mean() + 0.1 * entropy
        self.updater.update(loss, self.updater.rate(step))
        return {"loss": loss, "entropy": entropy}


@pytest.mark.slow
def test_a_new_method_is_one_class_and_one_line(demo, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "entropy", MethodEntry(f"{__name__}:EntropyMinimisation", pseudo_labels=False))
    own = {"train.method": "entropy", "train.precision": "float32", "export.precision": "float32"}
    result = masksift.run(demo, out=tmp_path, settings=QUICK | own)
    assert min(result.metrics["miou"], result.metrics["masks_only_miou"]) > 50
    assert "entropy" in (tmp_path / "stages/train/curves.csv").read_text()


def test_a_long_run_is_also_compared_with_the_short_schedule_of_the_masks():
    plan = toys.train_config(steps=900)
    tried = [(one.steps, one.optimizer.name) for one in baseline_configs(TrainConfig(), plan, Layout((56, 56)))]
    assert tried == [(900, "muon"), (None, "auto")]
