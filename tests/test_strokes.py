"""Scribbles, points and partly labelled images."""

import json

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import masksift
from masksift.config import DataConfig, GateConfig, PseudoLabelConfig, TrainConfig
from masksift.data import masks
from masksift.data.evidence import Certainty, Evidence, candidates_of, evidence_of, pseudo_label_of
from masksift.data.strokes import drawn, simulated
from masksift.evaluation.baselines import evaluate_network
from masksift.evaluation.gating import decide
from masksift.evaluation.metrics import scores_of
from masksift.evaluation.scoring import scored_truth
from masksift.imaging import Layout
from masksift.inference.versions import Versions
from masksift.labeling.from_strokes import stroke_labels
from masksift.reviewing.drafts import _brush
from masksift.training.losses import evidence_losses
from masksift.training.plan import planned
from masksift.training.streams import streams_of
from tests import toy_models, toys
from tests.scenes import disc, ground, write_pairs
from tests.sources import check, messages, save
from tests.test_detail import cracked
from tests.test_training import prepare, trained

SIZE = {"original_width": 96, "original_height": 96}


def centre_of(seed):
    return np.random.default_rng(seed).uniform(30, 66, 2)[::-1].round()


def spotted(seed):
    image, spot = ground(seed), disc(centre_of(seed)[::-1], 17)
    image[spot] = image[spot] // 4 + (160, 40, 40)
    return image, spot.astype(np.uint8)


def line_of(seed):
    return centre_of(seed) + np.array([[-9, -3], [0, 2], [9, -2]])


def brushed(seed):
    return cv2.polylines(np.zeros((96, 96), np.uint8), [line_of(seed).astype(np.int32)], False, 1, 2)


def images(root, seeds):
    return [save(root / f"{seed}.png", spotted(seed)[0]).name for seed in seeds]


def cvat(root, seeds, shape="polyline"):
    def element(seed):
        if shape == "box":
            (left, top), (right, bottom) = centre_of(seed) - 17, centre_of(seed) + 17
            return f'<box label="spot" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"/>'
        return f'<{shape} label="spot" points="{";".join(f"{x},{y}" for x, y in line_of(seed))}"/>'

    listed = (
        f'<image name="{name}" width="96" height="96">{element(seed)}</image>'
        for seed, name in zip(seeds, images(root, seeds), strict=True)
    )
    return save(root / "annotations.xml", f"<annotations>{''.join(listed)}</annotations>").parent


def labelme(root, seeds, shape="linestrip"):
    for seed, name in zip(seeds, images(root, seeds), strict=True):
        lines = [[place] for place in line_of(seed).tolist()] if shape == "point" else [line_of(seed).tolist()]
        shapes = [{"label": "spot", "shape_type": shape, "points": line} for line in lines]
        save(root / f"{seed}.json", {"imagePath": name, "imageWidth": 96, "imageHeight": 96, "shapes": shapes})
    return root


def label_studio(root, seeds, shape="vector"):
    def values(seed):
        places = [{"x": x, "y": y} for x, y in (line_of(seed) / 0.96 + 1e-6).tolist()]
        if shape == "keypoint":
            return [place | {"width": 0.5} for place in places]
        if shape == "brush":
            return [{"format": "rle", "rle": _brush(brushed(seed).view(bool))}]
        chain = [one | {"id": f"p{n}", "prevPointId": f"p{n - 1}" if n else None} for n, one in enumerate(places)]
        return [{"vertices": chain[::-1], "closed": False}]

    tasks = [
        {
            "data": {"image": f"/data/upload/1/{name}"},
            "annotations": [{"result": [SIZE | {"value": one | {f"{shape}labels": ["spot"]}} for one in values(seed)]}],
        }
        for seed, name in zip(seeds, images(root, seeds), strict=True)
    ]
    return save(root / "export.json", tasks).parent


def mask_files(root, seeds, unmarked=255):
    pairs = {f"{seed}": (spotted(seed)[0], np.where(brushed(seed), np.uint8(1), np.uint8(unmarked))) for seed in seeds}
    return write_pairs(root, pairs)


@pytest.mark.parametrize(
    ("write", "shape", "pixels"),
    [
        (cvat, "polyline", 21),
        (cvat, "points", 27),
        (labelme, "linestrip", 21),
        (labelme, "point", 27),
        (label_studio, "vector", 21),
        (label_studio, "keypoint", 27),
        (label_studio, "brush", 70),
        (mask_files, 255, 70),
        (mask_files, 0, 70),
    ],
)
def test_strokes_mark_their_own_pixels_and_no_others(tmp_path, write, shape, pixels):
    result = check(write(tmp_path, range(3), shape))
    dataset = result.dataset
    assert (result.ok, result.as_json()["images"]["sparse"], dataset.classes) == (True, 3, ["background", "spot"])
    for sample in dataset.samples:
        marks, spot = dataset.marks(sample), spotted(int(sample.image.path[-5]))[1]
        assert set(np.unique(marks)) == {1, 255}
        assert (marks == 1).sum() == pytest.approx(pixels, rel=0.25)
        assert spot[marks == 1].all()
    assert ("read as scribbles" in str(result)) == (pixels == 70)


def test_thin_things_that_can_be_seen_are_masks_and_a_source_may_say_otherwise(tmp_path):
    cracks = write_pairs(tmp_path / "a", {f"{n}": cracked(n) for n in range(3)})
    assert "follow edges there, so they are read as full masks" in str(check(cracks))
    strokes = label_studio(tmp_path / "b", range(3), "brush")
    for source, labels, kind in ((cracks, "scribbles", "sparse"), (strokes, "masks", "mask")):
        save(source / "source.yaml", f"labels: {labels}")
        assert (check(source).as_json()["images"][kind], "source.yaml" in messages(check(source), "warning")) == (
            3,
            False,
        )


@given(st.lists(st.tuples(st.floats(-20, 60), st.floats(-20, 50)), min_size=2, max_size=4))
def test_a_line_is_unbroken_and_one_pixel_wide(points):
    line = np.array(points) + 30
    pixels = masks.decode_outline(drawn([line], (90, 100)), 90, 100)
    assert cv2.connectedComponents(pixels)[0] == 2
    assert all(pixels[int(y), int(x)] for x, y in line)
    assert pixels.sum() <= np.abs(np.diff(line, axis=0)).sum() + 9


@pytest.mark.parametrize("style", ["scribbles", "points"])
def test_simulated_strokes_stay_inside_their_classes(style):
    mask = spotted(0)[1] + 2 * disc((12, 12), 6).astype(np.uint8)
    marks = masks.paint_outlines(np.full_like(mask, 255), simulated(mask, style, "seed"))
    assert masks.labels_in(marks) == [0, 1, 2]
    assert (marks == mask)[marks != 255].all()
    assert (marks != 255).mean() < 0.03


@pytest.mark.parametrize("names", [["background", "spot"], ["background", "spot", "dot"]])
def test_a_source_does_not_teach_that_a_class_which_it_never_marks_is_absent(tmp_path, names):
    def dotted(seed):
        return spotted(seed)[0], spotted(seed)[1] + 2 * disc((6, 6), 4).astype(np.uint8)

    full = write_pairs(tmp_path / "a", {f"{n}": dotted(n) for n in range(3)}, ["background", "spot", "dot"])
    result = check(full, write_pairs(tmp_path / "b", {f"{n}": spotted(n) for n in range(3, 7)}, names))
    assert "never marks dot" in str(result)
    dataset, says_dot = result.dataset, 9 * torch.eye(3)[2].view(1, 3, 1, 1)
    for sample in dataset.samples:
        planes = evidence_of(dataset, sample, pseudo_label_of(dataset, sample, None))
        guess, certainty, candidates = (torch.tensor(one)[None] for one in (*planes, candidates_of(dataset, sample)))
        losses = evidence_losses(says_dot, Evidence(guess.long(), certainty, candidates))[0]
        assert (losses[-1, -1] < 0.01) == (sample.image.source == 1)
        assert losses[guess[0] == 1].min() > 8
        truth = scored_truth(dataset, sample, np.full(sample.size, 2), dataset.classes)
        assert truth[-1, -1] == (255 if sample.image.source else 0)


def test_strokes_never_validate_and_without_masks_give_an_estimate(tmp_path):
    strokes = cvat(tmp_path / "strokes", range(10))
    result = check(strokes, val_share=0.2)
    assert (result.as_json()["validation"], len(result.dataset.held_out_strokes) > 0) == ([], True)
    toy_models.write_export(tmp_path / "export", 1)  # its output 1 is red
    dataset = result.dataset
    dataset.classes.append("spare")
    decision, _ = decide(dataset, [], tmp_path / "export", Versions(tmp_path / "none"), None, GateConfig())
    assert (decision.approved, decision.metrics()["miou"], decision.metrics()["stroke_estimate_miou"]) == (
        False,
        None,
        100,
    )
    assert "An estimate from the strokes" in str(decision)
    beside = check(strokes, write_pairs(tmp_path / "masks", {f"{n}": spotted(n) for n in range(20, 25)}), val_share=0.2)
    assert {sample.kind for sample in beside.dataset.samples if sample.split != "train"} == {"mask"}


@pytest.mark.slow
def test_strokes_on_objects_alone_teach_the_background_too(tmp_path):
    validation = write_pairs(tmp_path / "val", {f"{n}": spotted(n) for n in range(50, 53)})
    dataset, store = prepare(
        tmp_path, DataConfig(sources=[cvat(tmp_path / "a", range(8))], val=validation), PseudoLabelConfig()
    )
    network, _ = trained((dataset, store), steps=40, batch_size=4)
    confusion = evaluate_network(network, dataset, dataset.validation, TrainConfig()).confusion()
    assert scores_of(confusion, dataset.classes).class_iou["spot"] > 50  # all spot would score 10


def test_sam_takes_strokes_as_prompts(tmp_path):
    dataset = check(cvat(tmp_path, [0])).dataset
    (pseudo,) = stroke_labels("sam", dataset, dataset.samples, PseudoLabelConfig(sam_size=256))
    assert (pseudo.guess == spotted(0)[1]).mean() > 0.98
    assert 10 < (pseudo.certainty == Certainty.CERTAIN).sum() < 30


def test_one_run_learns_from_all_five_kinds_and_review_asks_for_strokes(tmp_path):
    sources = [
        write_pairs(tmp_path / "masks", {f"{n}": spotted(n) for n in range(3)}),
        cvat(tmp_path / "boxes", range(10, 13), "box"),
        label_studio(tmp_path / "scribbles", range(20, 23), "brush"),
        labelme(tmp_path / "points", range(30, 33), "point"),
        (tmp_path / "bare" / images(tmp_path / "bare", range(40, 43))[0]).parent,
    ]
    validation, run = write_pairs(tmp_path / "val", {f"{n}": spotted(n) for n in range(50, 53)}), tmp_path / "run"
    settings = {"steps": 30, "batch_size": 4, "network.image_size": 112, "baseline": False}
    settings = {f"train.{key}": value for key, value in settings.items()}
    settings |= {"pseudo_label.labeler": "rectangle", "export.precision": "float32"}
    assert masksift.run(sources, val=validation, out=run, settings=settings).metrics["miou"] > 80
    curves = (run / "stages/train/curves.csv").read_text().splitlines()[0]
    assert {"masked_loss", "weak_loss", "sparse_loss", "unlabeled_loss"} <= set(curves.split(","))

    masksift.review(run, to="png", out=tmp_path / "drafts")
    draft = np.asarray(masksift.imaging.load(tmp_path / "drafts/masks/20.png"))
    assert (draft == spotted(20)[1]).mean() > 0.95

    asked = tmp_path / "asked"
    (pick, *_) = masksift.review(run, ask="stroke", to="cvat", top=2, out=asked)
    assert "Draw a stroke" in pick.reason
    assert (asked / "previews" / pick.name).with_suffix(".jpg").exists()
    stroke = '<polyline label="background" points="1,1;9,1"/>'
    answer = f'<annotations><image name="{pick.name}" width="96" height="96">{stroke}</image></annotations>'
    save(asked / "annotations.xml", answer)
    again = check(*sources, asked)
    assert again.ok, json.dumps(again.as_json()["problems"])
    assert sum(0 in sample.labels and sample.kind != "mask" for sample in again.samples) == 1


def test_only_strokes_that_crowd_each_other_hold_a_thin_class_back(tmp_path):
    def ring(radius):
        return disc((48, 48), radius + 1) & ~disc((48, 48), radius)

    for name, outer, close in (("near", 14, True), ("far", 40, False)):
        marks = np.select([ring(10), ring(outer)], [1, 0], 255).astype(np.uint8)
        dataset = check(write_pairs(tmp_path / name, {"a": (ground(0), marks)})).dataset
        plan = planned(dataset, streams_of(dataset, None), Layout((56, 56)), TrainConfig(), toys.FLOAT64)
        assert plan.has_close_strokes == close
