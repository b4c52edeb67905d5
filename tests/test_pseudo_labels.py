import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from masksift import MasksiftError
from masksift.config import ChecksConfig, DataConfig, PseudoLabelConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import Certainty, PseudoLabelStore
from masksift.data.records import Box
from masksift.labeling import sam_head
from masksift.labeling.grabcut import GrabCutLabeler
from masksift.labeling.labeler import Job, prompts, quality_of
from masksift.labeling.sam import SamLabeler
from masksift.networks.device import Compute
from masksift.stages.ingest import ingest
from masksift.stages.pseudo_label import pseudo_label
from masksift.stages.validate import validate
from masksift.training.masks_only import whole_image_features
from tests.sources import blob, coco, mask_folder, save

TEACHER = {"method": "omni", "steps": 60, "network": {"image_size": 168}}


def labelled(out, sources, **settings):
    ingest(
        out / "repository", out / "dataset", out / "dataset", DataConfig(sources=sources, val_share=0), ChecksConfig()
    )
    pseudo_label(out / "dataset", out / "labels", PseudoLabelConfig(teacher=TEACHER, **settings))
    return Dataset.load(out / "dataset"), PseudoLabelStore(out / "labels")


@pytest.fixture
def small_demo(demo, tmp_path):
    """Ten masks, ten boxed images and some unlabeled ones."""
    return shutil.copytree(demo, tmp_path / "data", ignore=shutil.ignore_patterns("boxed_[1-9]*", "val*"))


def quality(out):
    classes = json.loads((out / "labels/tables.json").read_text())["pseudo_labelled_classes"]
    return np.mean([row["iou"] for row in classes])


@pytest.mark.parametrize(("labeler", "gain"), [("sam", 15), ("grabcut", 15), ("bap", 3), ("self-training", 10)])
def test_labelers_beat_rectangles_and_stay_inside_the_boxes(small_demo, tmp_path, labeler, gain):
    labelled(tmp_path / "rectangles", [small_demo], labeler="rectangle")
    dataset, store = labelled(tmp_path / "out", [small_demo], labeler=labeler)
    assert quality(tmp_path / "out") > quality(tmp_path / "rectangles") + gain
    for sample in dataset.training("boxes"):
        labels, certainty = store.read(sample)
        inside = np.zeros_like(certainty)
        for box in sample.boxes:
            inside[box.window] = 1
        assert np.array_equal(certainty, np.where(inside, Certainty.GUESSED, Certainty.IMPLIED))
        assert not labels[inside == 0].any()
    for sample in dataset.training("unlabeled"):
        assert (
            (store.read(sample).certainty == Certainty.OPEN).all()
            if labeler == "self-training"
            else sample not in store
        )


def test_new_images_alone_are_labelled(demo, small_demo, tmp_path, monkeypatch):
    monkeypatch.setenv("MASKSIFT_CACHE", str(tmp_path / "cache"))
    labelled(tmp_path / "out", [small_demo], labeler="grabcut")
    for folder in ("JPEGImages", "Annotations"):
        for file in (demo / folder).glob("boxed_1*"):
            shutil.copy(file, small_demo / folder)
    seen, cut_outs = [], GrabCutLabeler.cut_outs
    monkeypatch.setattr(GrabCutLabeler, "cut_outs", lambda *call: seen.extend(call[2]) or cut_outs(*call))
    labelled(tmp_path / "out", [small_demo.rename(tmp_path / "moved")], labeler="grabcut")
    assert sorted(job.sample.image.path for job in seen) == [f"JPEGImages/boxed_1{digit}.jpg" for digit in range(10)]


def test_small_boxes_and_true_outlines_lie_on_top_and_no_background_is_invented(tmp_path):
    masks = mask_folder(tmp_path / "a", {"m": blob(2)}, ["0 sky", "1 road", "2 car"])
    objects = [
        ("car", {"bbox": [4, 4, 4, 4]}),
        ("road", {"bbox": [0, 0, 20, 20]}),
        ("sky", {"segmentation": [[10, 10, 15, 10, 15, 15, 10, 15]]}),
    ]
    dataset, store = labelled(tmp_path / "out", [masks, coco(tmp_path / "b", objects)], labeler="rectangle")
    labels, certainty = (plane.diagonal()[[1, 5, 12, 25]].tolist() for plane in store.read(*dataset.training("mixed")))
    assert (labels, certainty) == (
        [1, 2, 0, 255],
        [Certainty.GUESSED, Certainty.GUESSED, Certainty.CERTAIN, Certainty.IMPLIED],
    )


def test_poor_pseudo_labels_are_a_warning(small_demo, tmp_path):
    labelled(out := tmp_path / "out", [small_demo], labeler="rectangle")
    validate(out / "dataset", out / "labels", out / "checked", ChecksConfig(min_pseudo_label_iou=80, min_box_fill=1))
    problems = (out / "checked/problems.json").read_text()
    assert "agree poorly with the true masks for leaf" in problems
    assert "fills only" in problems


def test_unloadable_sam_weights_stop_the_run(small_demo, tmp_path):
    (weights := tmp_path / "weights").mkdir()
    with pytest.raises(MasksiftError, match=r"pseudo_label\.sam_weights"):
        labelled(tmp_path / "out", [small_demo], labeler="sam", sam_weights=str(weights))
    assert not (tmp_path / "out/labels").exists()


def test_background_is_only_a_guess_where_the_boxes_leave_out_a_class(tmp_path):
    masks = mask_folder(tmp_path / "a", {"cat": blob(1), "dog": blob(2)}, ["background", "cat", "dog"])
    boxes = coco(tmp_path / "b", [("cat", {"bbox": [4, 4, 4, 4]})])
    dataset, store = labelled(tmp_path / "out", [masks, boxes], labeler="rectangle")
    assert len(dataset.training()) == 3
    for sample in dataset.training():
        labels, certainty = store.read(sample)
        assert set(np.unique(certainty)) <= {Certainty.GUESSED, Certainty.OPEN}
        assert 2 not in labels


def trial(out):
    return {row["name"]: row for row in json.loads((out / "labels/tables.json").read_text())["labelers"]}


def test_auto_picks_the_labeler_that_measures_best(small_demo, tmp_path):
    labelled(tmp_path, [small_demo])
    best = max(trial(tmp_path).values(), key=lambda row: row["miou"])
    assert (best["chosen"], best["miou"]) == (True, pytest.approx(quality(tmp_path)))
    assert best["miou"] > trial(tmp_path)["rectangle"]["miou"] + 15


def test_auto_notices_where_sam_is_poor(tmp_path, capfd):
    """Plots of land, say, whose borders no picture shows."""
    plots = np.zeros((30, 40), np.uint8)
    plots[5:20, 8:30], plots[5, 8] = 1, 0
    masks = mask_folder(tmp_path / "a", dict.fromkeys("abc", plots), ["background", "plot"])
    labelled(tmp_path / "out", [masks, coco(tmp_path / "b", [("plot", {"bbox": [4, 4, 9, 9]})])])
    assert trial(tmp_path / "out")["rectangle"]["chosen"]
    assert "Using rectangle" in capfd.readouterr().err


def test_sam_looks_closely_at_small_objects_in_a_large_image(tmp_path):
    y, x = np.mgrid[:1500, :2000]
    discs = sum(np.hypot(x - cx, y - cy) < 12 for cx, cy in ((30, 40), (1000, 700), (1040, 700), (1980, 1480)))
    source = mask_folder(tmp_path / "a", {"m": discs.astype(np.uint8)}, ["background", "disc"])
    save(source / "images/m.png", np.where(discs, 220, 60).astype(np.uint8))
    labelled(tmp_path / "out", [source, coco(tmp_path / "b", [("disc", {"bbox": [4, 4, 9, 9]})])], labeler="sam")
    assert json.loads((tmp_path / "out/labels/tables.json").read_text())["pseudo_labelled_classes"][1]["iou"] > 88


def test_sam_gives_the_same_cut_outs_in_batches(small_demo, tmp_path, monkeypatch):
    """As it runs on a GPU."""
    dataset, _ = labelled(tmp_path, [small_demo], labeler="rectangle")
    jobs = [Job(sample, sample.boxes) for sample in dataset.training("boxes")[:3]]
    labeler = SamLabeler(PseudoLabelConfig().sam_weights, 256, Compute.choose())
    alone = np.concatenate([one.ravel() for job in labeler.cut_outs(dataset, jobs) for one in job])
    monkeypatch.setattr(Compute, "map_batches", lambda self, infer, items: infer(list(items)))
    together = np.concatenate([one.ravel() for job in labeler.cut_outs(dataset, jobs) for one in job])
    assert (alone == together).mean() > 0.995


def test_a_box_head_learns_from_sam_and_asks_it_only_where_unsure(demo, tmp_path, monkeypatch):
    """GrabCut stands in for SAM, which would take a minute."""
    dataset, _ = labelled(tmp_path, [demo], labeler="rectangle")
    asked, teacher = [], GrabCutLabeler()
    monkeypatch.setattr(teacher, "settings", "unused so far")
    cut_outs = teacher.cut_outs
    monkeypatch.setattr(teacher, "cut_outs", lambda data, jobs: cut_outs(data, asked.extend(jobs) or jobs))
    monkeypatch.setattr(sam_head, "_STEPS_FACTOR", 12)
    config = PseudoLabelConfig(teacher=TEACHER | {"network": {"image_size": 112}}).teaching
    features = whole_image_features(dataset, config)
    masked = [Job(sample, prompts(dataset, sample)) for sample in dataset.training("mask")]
    others = [Job(sample, sample.boxes) for sample in dataset.training("boxes")[:10]]
    for kept_lead, calls in ((0.2, range(3)), (2, [10])):  # if the masks show that it loses too much, it always asks
        monkeypatch.setattr(sam_head, "_KEPT_LEAD", kept_lead)
        labeler = sam_head.SamHeadLabeler(dataset, teacher, features, masked)
        assert quality_of(dataset, masked, labeler.cut_outs(dataset, masked)) > 80  # rectangles score 72
        list(labeler.cut_outs(dataset, others))
        assert len(asked) - sam_head.taught_images(60) - len(masked) in calls
    before, drawn = sam_head.SamHeadLabeler(dataset, teacher, features, []), dataset.training("boxes")[-1]
    dataset.samples = [replace(one, mask=masked[0].sample.mask) if one is drawn else one for one in dataset.samples]
    assert sam_head.SamHeadLabeler(dataset, teacher, features, []).settings == before.settings  # so no new lessons


@pytest.mark.parametrize(("boxed_as", "edges"), [(1, (0, 0, 20, 20)), (2, (5, 5, 15, 15))])
def test_a_box_whose_class_a_mask_has_corrected_is_not_held_against_the_labeler(boxed_as, edges):
    mask = np.pad(np.ones((10, 10), np.uint8), 5)
    dataset = SimpleNamespace(true_mask=lambda _: mask, background=0)
    sample = SimpleNamespace(kind="mask", boxes=(Box(boxed_as, 0, 0, 20, 20),))
    assert prompts(dataset, sample) == (Box(1, *edges),)
