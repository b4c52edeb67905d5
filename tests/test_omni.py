"""The default method, and what it works out from the data."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image

import masksift
from masksift.config import AugmentConfig, DataConfig, PseudoLabelConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.demo import CLASSES
from masksift.data.evidence import Certainty, Evidence
from masksift.data.records import Box, Location, Sample
from masksift.evaluation.baselines import evaluate_network
from masksift.evaluation.metrics import scores_of
from masksift.imaging import Layout
from masksift.training.augment import RANDOM_NUMBERS, recoloured
from masksift.training.losses import one_hot
from masksift.training.methods.omni import soft_targets
from masksift.training.muon import Muon
from masksift.training.plan import planned
from masksift.training.setup import new_network
from masksift.training.streams import stream_weights, turns_per_epoch
from tests import toys
from tests.runs import QUICK, as_options, cli
from tests.test_training import prepare, trained

BACKGROUND, CAT, DOG, COW = range(4)


@pytest.mark.parametrize(
    ("certainty", "label", "trust", "teacher", "expected"),
    [
        (Certainty.GUESSED, CAT, 1, BACKGROUND, {CAT: 1}),
        (Certainty.GUESSED, CAT, 0.25, BACKGROUND, {CAT: 0.25, BACKGROUND: 0.75}),
        (Certainty.GUESSED, BACKGROUND, 0, CAT, {CAT: 1}),
        (Certainty.GUESSED, 255, 1, CAT, {CAT: 1}),  # in a set with no background
        (Certainty.GUESSED, CAT, 1, DOG, {}),  # a box of the wrong class
        (Certainty.IMPLIED, BACKGROUND, 1, CAT, {}),  # a missing box
        (Certainty.IMPLIED, BACKGROUND, 1, BACKGROUND, {BACKGROUND: 1}),
        (Certainty.OPEN, BACKGROUND, 1, COW, {COW: 1}),  # a class that this source never marks
        (Certainty.RESTRICTED, BACKGROUND, 1, CAT, {BACKGROUND: 0.5, COW: 0.5}),  # an empty image of such a source
        (Certainty.CERTAIN, BACKGROUND, 1, CAT, {BACKGROUND: 1}),  # a good part that the teacher takes for a fault
        (Certainty.CERTAIN, CAT, 1, DOG, {CAT: 1}),
        (Certainty.CERTAIN, 255, 1, CAT, {}),
    ],
)
def test_the_teacher_is_held_to_the_boxes(certainty, label, trust, teacher, expected):
    candidates = torch.zeros(1, len(Certainty), 4, dtype=torch.bool)
    candidates[0, 1:, BACKGROUND] = candidates[0, Certainty.GUESSED, CAT] = True
    candidates[0, Certainty.GUESSED, COW] = candidates[0, Certainty.OPEN :, COW] = True
    evidence = Evidence(torch.full((1, 1, 1), label), torch.full((1, 1, 1), certainty), candidates)
    targets = soft_targets(evidence, torch.tensor(trust), 20 * one_hot(torch.full((1, 1, 1), teacher), 4), doubt=0.3)
    assert targets.flatten().tolist() == pytest.approx([expected.get(index, 0) for index in range(4)], abs=1e-6)


def boxed(size, box_side, label=1):
    return Sample(Location(0, ""), "", size[1], size[0], "train", True, (Box(label, 0, 0, box_side, box_side),))


def streams(masks, boxes=0, empty=0, unlabeled=0):
    one = boxed((9, 9), 3)
    found = {"masked": [one] * masks, "weak": [one] * boxes + [replace(one, boxes=())] * empty}
    return {name: samples for name, samples in (found | {"unlabeled": [one] * unlabeled}).items() if samples}


@pytest.mark.parametrize(
    ("name", "held", "expected"),
    [
        ("auto", streams(10, boxes=60), True),
        ("auto", streams(10, boxes=2, empty=50, unlabeled=50), False),
        ("muon", streams(10), True),
    ],
)
def test_muon_is_chosen_where_most_images_have_pseudo_labels(name, held, expected):
    config = TrainConfig.model_validate({"optimizer": {"name": name}})
    config = config.model_copy(update={"augment": AugmentConfig(flip=False)})
    plan = planned(Dataset([], ["a"]), held, Layout((9, 9)), config, toys.FLOAT64)
    assert any(isinstance(optimizer, Muon) for optimizer in toys.method(toys.network(), plan).optimizers) == expected


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (streams(10, boxes=60, unlabeled=2), {"masked": 1, "weak": 1, "unlabeled": 0.2}),
        (streams(20, empty=1), {"masked": 1, "weak": 0.025}),
        (streams(10, empty=900), {"masked": 1, "weak": 0.5}),
        (streams(0, boxes=1), {"weak": 1}),
    ],
)
def test_a_stream_counts_by_what_it_holds(held, expected):
    assert stream_weights(held) == pytest.approx(expected)


@pytest.mark.parametrize(("masks", "unlabeled", "weight"), [(20, 80, 0.5), (20, 400, 1), (0, 8, 1)])
def test_a_few_unlabeled_images_do_not_outweigh_the_masks(masks, unlabeled, weight):
    config = TrainConfig(augment=AugmentConfig(flip=False))
    held = streams(masks, boxes=1, unlabeled=unlabeled)
    assert planned(Dataset([], ["a"]), held, Layout((9, 9)), config, toys.FLOAT64).unlabeled_weight == weight


def test_empty_images_get_at_most_half_of_the_turns():
    assert turns_per_epoch(streams(0, boxes=5, empty=95)["weak"], 0.5)[:5].sum() == pytest.approx(50)


@pytest.mark.slow
def test_a_source_whose_boxes_leave_out_a_class_does_not_teach_it_as_background(demo, tmp_path):
    """Most boxed images come from a source with no coral boxes. Another source has some."""
    main, partial = shutil.copytree(demo, tmp_path / "main"), tmp_path / "partial"
    partial.mkdir()
    for file in sorted(main.glob("Annotations/*"))[3:]:
        tree = ElementTree.parse(file)
        for coral in tree.findall("object[name='coral']"):
            tree.getroot().remove(coral)
        tree.write(partial / file.name)
        file.unlink()
        (main / "JPEGImages" / f"{file.stem}.jpg").rename(partial / f"{file.stem}.jpg")
    dataset, labels = prepare(tmp_path, DataConfig(sources=[main, partial]), PseudoLabelConfig(labeler="grabcut"))
    assert dataset.unmarked_classes[1] == {3}
    network, _ = trained((dataset, labels), steps=100)
    confusion = evaluate_network(network, dataset, dataset.validation, TrainConfig()).confusion()
    assert scores_of(confusion, dataset.classes).class_iou["coral"] > 75


@pytest.mark.slow
def test_boxes_alone_train_a_model_that_says_what_to_mask_first(demo, tmp_path):
    data = shutil.copytree(demo, tmp_path / "data", ignore=shutil.ignore_patterns("Segmentation*", "val*"))
    done = cli("run", data, "--out", tmp_path / "run", *as_options(QUICK))
    assert done.returncode == 3
    assert "cannot be scored or gated" in done.stderr
    assert done.stderr.partition("Mask these first:")[2].count("JPEGImages") == 10
    said = masksift.Predictor(tmp_path / "run").segment(demo / "JPEGImages/val_00.jpg")
    truth = np.array(CLASSES)[Image.open(demo / "SegmentationClass/val_00.png")]
    assert (np.array(said.classes)[said.mask] == truth).mean() > 0.93


@pytest.mark.slow
def test_a_tiled_model_is_trained_scored_and_predicts(demo, tmp_path):
    tiled = {"train.network.image_size": [112, 196], "train.network.tile_size": 112, "train.baseline": False}
    result = masksift.run(demo, out=tmp_path, settings=QUICK | tiled | {"export.precision": "float32"})
    assert json.loads((tmp_path / "stages/export/model.json").read_text())["canvas"] == [112, 196]
    assert (result.metrics["miou"] > 80, result.metrics["masks_only_miou"]) == (True, None)


@pytest.mark.parametrize(
    ("size", "box_side", "tile", "tiles"),
    [
        ((64, 64), 20, (112, 112), 1),
        ((400, 480), 40, (392, 392), 1),
        ((360, 480), 100, (336, 448), 1),
        ((360, 480), 15, (476, 644), 1),
        ((4000, 4000), 1000, (392, 392), 1),
        ((4000, 4000), 40, (392, 392), 9),
        ((1024, 2048), 20, (392, 392), 10),
    ],
)
def test_only_large_images_with_small_objects_are_tiled(size, box_side, tile, tiles):
    dataset = Dataset([], ["background", "a"], [boxed(size, box_side)])
    layout = new_network(dataset, TrainConfig(device="cpu"), 0).spec.layout
    assert (layout.tile, len(layout.windows(size))) == (tile, tiles)


def test_images_of_a_rare_class_get_more_turns():
    common = boxed((9, 9), 3)
    turns = turns_per_epoch([common] * 100 + [boxed((9, 9), 3, label=2), replace(common, boxes=())], 0.5)
    assert turns.sum() == pytest.approx(102)
    assert (turns[-2] / turns[0], turns[-1]) == pytest.approx((10, turns[0]))


def test_recolouring_changes_nothing_by_default_and_keeps_greys_grey():
    images = torch.randint(256, (2, 3, 4, 4), dtype=torch.uint8)
    assert torch.equal(recoloured(images, torch.full((2, RANDOM_NUMBERS), 0.9), 1), images)
    changed = recoloured(images[:, :1].expand(-1, 3, -1, -1), torch.full((2, RANDOM_NUMBERS), 0.1), 2).int()
    assert (changed[:, 0] != images[:, 0]).any()
    assert (changed.amax(1) - changed.amin(1)).max() <= 1
