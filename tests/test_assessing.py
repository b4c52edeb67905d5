"""`evaluate` and `compare`."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import masksift
from masksift import MasksiftError
from masksift.evaluation.boundaries import boundary_overlaps
from tests import toy_models
from tests.runs import cli
from tests.sources import save


def striped(root, wrong=0):
    """Four images for the toy model, whose masks call so many blue rows red."""
    for number in range(4):
        mask = np.repeat(np.uint8([0, 1, 2]), [8 + number, 12, 12 - number])[:, None].repeat(32, 1)
        save(root / f"images/{number}.png", (200 * np.eye(3) + number).astype(np.uint8)[mask])
        mask[32 - wrong :] = 0
        save(root / f"masks/{number}.png", mask)
    return root


def test_a_run_gets_the_gates_score_and_never_one_on_its_training_images(finished_run, demo, tmp_path):
    done = cli("evaluate", finished_run, demo, "--json", "--report", tmp_path / "page.html")
    found, gated = json.loads(done.stdout), json.loads((finished_run / "metrics.json").read_text())
    assert gated.keys() <= found.keys()
    assert (found["class_iou"], found["validation_images"]) == (gated["class_iou"], gated["validation_images"])
    assert found["boundary_iou"] < found["miou_interval"][0] < found["miou"] < found["miou_interval"][1]
    assert "their copies were trained on" in (tmp_path / "page.html").read_text()
    with pytest.raises(MasksiftError, match="was trained on all"):
        masksift.evaluate(f"{finished_run}@candidate", demo, split="train")
    dataset = masksift.check(demo).dataset
    for number, sample in enumerate(dataset.training("mask")[:3]):  # renamed, and saved again
        save(tmp_path / f"copies/masks/{number}.png", dataset.true_mask(sample))
        save(tmp_path / f"copies/images/{number}.jpg", np.asarray(dataset.image(sample)))
    save(tmp_path / "copies/classes.txt", "\n".join(dataset.classes))
    with pytest.raises(MasksiftError, match="was trained on all 3"):
        masksift.evaluate(finished_run, tmp_path / "copies")


def test_the_test_split_is_scored_by_the_names_of_classes(tmp_path):
    toy_models.deploy(run := tmp_path / "run")
    striped(tmp_path / "data/test", wrong=2)
    save(tmp_path / "data/train/images/a.png", np.full((32, 32, 3), 9, np.uint8))
    save(tmp_path / "data/train/masks/a.png", np.ones((32, 32), np.uint8))
    save(tmp_path / "data/classes.txt", "0 Red\n1 green\n2 blue")
    result = masksift.evaluate(run, tmp_path / "data")
    assert result.metrics["class_iou"] == pytest.approx({"Red": 100 * 38 / 46, "green": 100, "blue": 100 * 34 / 42})
    assert "Only the test split" in str(result)
    with pytest.raises(MasksiftError, match="data.rename"):  # noqa: RUF043
        masksift.evaluate(run, tmp_path / "data", settings={"data.rename": {"red": "a", "green": "b", "blue": "c"}})
    with pytest.raises(MasksiftError, match="so it is kept"):
        masksift.evaluate(run, tmp_path / "data", report=tmp_path / "data/classes.txt")


def test_versions_are_compared_with_paired_intervals(tmp_path):
    toy_models.deploy(run := tmp_path / "run", 1)
    save(striped(tmp_path / "data") / "classes.txt", "0 red\n1 green\n2 blue")
    with pytest.raises(MasksiftError, match="nothing to compare"):
        masksift.compare(run, on=tmp_path / "data")
    toy_models.deploy(run, 2, side=3)
    done = cli("compare", run, "--on", tmp_path / "data", "--json")
    first, second = (found := json.loads(done.stdout))["models"]
    assert (first["model"], first["miou"]) == (f"{run}@1", 100)
    assert second["miou_change_interval"][0] <= second["miou"] - 100 <= second["miou_change_interval"][1] < 0
    changes = [one["iou"][0] - one["iou"][1] for one in found["changed_most"]]
    assert changes == sorted(changes, reverse=True)
    assert "changed most" in (run / "comparison.html").read_text()


@given(arrays(np.uint8, (2, 4, 4), elements=st.integers(0, 2)))
def test_boundary_iou_is_that_of_its_paper(cells):
    truth, said = (np.asarray(Image.fromarray(one).resize((80, 60), Image.Resampling.NEAREST)) for one in cells)

    def rim(inside):
        return inside & ~cv2.erode(np.pad(inside, 1).view(np.uint8), np.ones((3, 3)), iterations=2)[1:-1, 1:-1].view(
            bool
        )

    pairs = [(rim(truth == label), rim(said == label)) for label in range(3)]
    assert boundary_overlaps(truth, said, 3).T.tolist() == [[(a & b).sum(), (a | b).sum()] for a, b in pairs]
