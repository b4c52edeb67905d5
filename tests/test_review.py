"""`masksift review`, and the way back from its drafts."""

import csv
import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pycocotools import mask as coco_mask

import masksift
from masksift import MasksiftError
from masksift.data.demo import CLASSES
from masksift.data.masks import encode_outline
from masksift.data.pictures import marked_png
from masksift.data.records import Box, Location, Sample
from masksift.data.watermark import is_watermarked, watermarked
from masksift.reviewing.cleaning import without_flagged_errors
from masksift.reviewing.drafts import WRITERS, Draft, write_ranking
from masksift.reviewing.insights import Concern
from masksift.reviewing.suspects import Signs, concerns_from
from masksift.storage.cache import cache_root
from tests.runs import QUICK, cli, snapshot
from tests.sources import blob, check, mask_folder, messages, named_mask, photo, save

NAMES = ["background", "<b>cat & co</b>", 'ros"ée']
LEAN = QUICK | {"train.baseline": False, "export.precision": "float32"}


def written(folder, to, mask, name="a b#é.png"):
    photo(folder / "images" / name, mask.shape[::-1])
    WRITERS[to]([Draft(name, mask)], NAMES, folder)
    return folder


@pytest.mark.parametrize("to", WRITERS)
@settings(max_examples=8)
@given(
    mask=arrays(np.uint8, st.tuples(st.integers(2, 9), st.integers(2, 9)), elements=st.integers(0, 2)).filter(np.any)
)
def test_drafts_read_back_unchanged_once_they_are_allowed(tmp_path_factory, to, mask):
    result = check(written(tmp_path_factory.mktemp("drafts"), to, mask), allow_drafts=True)
    assert result.ok, str(result)
    assert np.array_equal(named_mask(result), np.array(NAMES)[mask])


@pytest.mark.parametrize("to", WRITERS)
def test_drafts_are_refused_and_never_validate_or_outrank_a_mask(tmp_path, to):
    ring = np.ones((200, 300), np.uint8)  # its runs are too long for one block of a brush
    ring[150:160, 150:160] = 0
    drafts = written(tmp_path / "drafts", to, ring, "a.png")
    assert "uncorrected drafts" in messages(check(drafts, skip_bad_files=True), "error")
    allowed = check(drafts, allow_drafts=True, val_share=1)
    assert np.array_equal(named_mask(allowed), np.array(NAMES)[ring])
    assert not allowed.dataset.validation
    true = mask_folder(tmp_path / "true", {"a": blob(1, (300, 200))}, NAMES)
    shutil.copy(drafts / "images/a.png", true / "images")
    assert (named_mask(check(true, drafts, allow_drafts=True)) == NAMES[1]).sum() == 175


def test_a_predicted_png_counts_as_a_label_once_it_is_painted_on(finished_run, tmp_path):
    image = photo(tmp_path / "images/a.png")
    mask = Image.open(save(tmp_path / "masks/a.png", marked_png(blob(), NAMES)))
    mask.putpixel((0, 0), 1)
    (kept := PngInfo()).add_text("Software", mask.info["Software"])
    mask.save(tmp_path / "masks/a.png", pnginfo=kept)
    assert check(tmp_path).ok
    assert "is not a prediction" in cli("predict", finished_run, image, "--out", tmp_path / "masks").stderr


@given(arrays(np.uint8, (5, 6), elements=st.integers(0, 3)).filter(lambda cells: np.diff(cells).any()))
def test_a_watermark_moves_few_pixels_and_goes_with_any_correction(cells):
    mask = cells.repeat(40, 0).repeat(9, 1)
    marked = watermarked(mask)
    assert (is_watermarked(mask), is_watermarked(marked), is_watermarked(7 - marked)) == (False, True, True)
    assert (marked != mask).sum() <= 24
    marked[20, 4] = 9
    assert not is_watermarked(marked)


@pytest.mark.parametrize("to", WRITERS)
def test_a_draft_that_a_tool_exports_untouched_is_no_label(finished_run, tmp_path, to):
    picks = masksift.review(finished_run, to=to, top=3, out=(out := tmp_path / "review"))
    assert all(pick.name in (out / "index.html").read_text() for pick in picks)
    for file in [*out.glob("*.json"), *out.glob("*.xml")]:
        text = file.read_text().replace("masksift_draft", "x").replace('"predictions"', '"annotations"')
        file.write_text(text)
    for file in out.glob("masks/*"):
        Image.open(file).copy().save(file, pnginfo=PngInfo())
    assert "labels of 3 images" in messages(check(out), "error")
    assert not check(out, allow_drafts=True, val_share=1).dataset.validation
    if to == "png":
        (mask := Image.open(file)).putpixel((0, 0), 1)
        mask.save(file)
        result = check(out)
        assert (result.ok, result.as_json()["images"]["mask"]) == (True, 1)
        assert messages(result, "warning").count("still our draft") == 2


def test_a_suspects_draft_has_the_class_that_it_looks_like():
    wrong, right = Box(1, 0, 0, 10, 10), Box(1, 8, 0, 20, 10)
    sample, predicted = Sample(Location(0, ""), "", 20, 12, "train", True, (wrong, right)), np.ones((12, 20), np.uint8)
    draft = without_flagged_errors(predicted, sample, [Concern("wrong class", 1, wrong, 2)])
    assert (draft[:10, :8] == 2).all()
    assert (draft == 2).sum() == 80


def test_an_object_of_the_wrong_class_is_not_also_called_missing():
    wrong = Concern("wrong class", 0.9, Box(1, 0, 0, 10, 10), 2)
    same, another = (Concern("missing object", 0.5, Box(2, x, 1, x + 8, 9), 2) for x in (1, 20))
    assert list(concerns_from([Signs([], [same, another, wrong])], 3)) == [[wrong, another]]


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_ranking([('=SUM(1),"2".png', "Why.")], tmp_path)
    rows = list(csv.reader((tmp_path / "ranking.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1] == ["1", 'images/=SUM(1),"2".png', "Why."]


def feature_files():
    """Reading an entry renews its time, and only writing it gives another inode."""
    return {file: file.stat().st_ino for file in cache_root().glob("features/*/*")}


@pytest.mark.slow
def test_planted_faults_lead_the_suspects_and_a_correction_takes_their_place(demo, tmp_path):
    data, run = shutil.copytree(demo, tmp_path / "data"), tmp_path / "run"
    trees = {file: ElementTree.parse(file) for file in sorted(data.glob("Annotations/*"))}
    wrong, missing = [file for file, tree in trees.items() if len(tree.findall("object")) == 1][:2]
    name = trees[wrong].find("object/name")
    truth, name.text = name.text, CLASSES[CLASSES.index(name.text) % 3 + 1]
    trees[missing].getroot().remove(trees[missing].find("object"))
    for file in (wrong, missing):
        trees[file].write(file)
    masksift.run(data, out=run, settings=LEAN)
    before = snapshot(data)
    picks = masksift.review(run, kind="suspect", top=3, out=tmp_path / "review")
    reasons = {pick.image.stem: pick.reason for pick in picks}
    assert reasons[wrong.stem].startswith(f"Wrong class: the {name.text} at")
    assert f"looks like {truth}" in reasons[wrong.stem]
    assert reasons[missing.stem].startswith("Missing object")
    assert snapshot(data) == before

    exported = json.loads((tmp_path / "review/annotations.json").read_text())
    assert [image["file_name"] for image in exported["images"]] == [pick.image.name for pick in picks]
    del exported["info"]  # as a tool's own export would lack it
    for annotation in exported["annotations"]:
        corrected = coco_mask.decode(annotation["segmentation"])
        corrected[:3, :3] = 1
        annotation["segmentation"]["counts"] = encode_outline(corrected)
    save(tmp_path / "review/annotations.json", exported)
    features = feature_files()
    masksift.run([data, tmp_path / "review"], out=run, settings=LEAN | {"train.steps": 5})
    assert masksift.check([data, tmp_path / "review"]).as_json()["images"]["mask"] == 26 + 3
    assert feature_files() == features


def test_next_and_cleaned_write_new_folders_only(finished_run, demo, tmp_path):
    done = cli("review", finished_run, "--to", "cvat", "--top", 5, "--out", tmp_path / "next")
    assert done.stdout.count("The model is unsure") == 5, done.stderr
    assert {file.name.split("_")[0] for file in tmp_path.glob("next/images/*")} <= {"boxed", "unlabeled"}
    for out, expected in ((tmp_path / "next", "is not empty"), (demo / "review", "lies inside the source")):
        with pytest.raises(MasksiftError, match=expected):
            masksift.review(finished_run, out=out)
    picks = masksift.review(finished_run, kind="cleaned", to="png", out=tmp_path / "cleaned")
    assert len(picks) == 60
    for sample in masksift.check(demo).dataset.training("boxes"):
        mask = np.array(Image.open(tmp_path / "cleaned/masks" / sample.image.path[11:].replace("jpg", "png")))
        assert mask.any()
        for box in sample.boxes:
            mask[box.window][mask[box.window] == box.label] = 0
        assert np.count_nonzero(mask) <= 24  # the watermark


def test_next_works_with_no_label_at_all_and_keeps_namesakes_apart(tmp_path):
    for folder in "abc":
        photo(tmp_path / "data" / folder / "sa\x07me.png")
    with pytest.raises(MasksiftError, match="masksift review"):
        masksift.run(tmp_path / "data", out=tmp_path / "run")
    picks = masksift.review(tmp_path / "run", out=tmp_path / "review", top=2, to="cvat")
    assert len(ElementTree.parse(tmp_path / "review/annotations.xml").findall("image")) == 2
    assert [pick.name for pick in picks] == ["1/sa_me.png", "2/sa_me.png"]
    assert all((tmp_path / "review/images" / pick.name).read_bytes() == pick.image.read_bytes() for pick in picks)
