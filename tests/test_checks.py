"""Faults in the data are named, with the severity that they deserve."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image

import masksift
from masksift import MasksiftError, imaging
from masksift.config import Config
from masksift.data.checks import sources as stage
from masksift.data.history import Known, as_deployed
from masksift.data.readers import listing
from masksift.pipeline import run_stages
from masksift.storage.run_folder import STAGES, RunFolder
from tests.runs import cli, python, snapshot
from tests.sources import blob, check, coco, mask_folder, messages, photo, save


def truncate(file):
    file.write_bytes(file.read_bytes()[:-400])


FAULTS = {
    "images/a.png: cannot be read": lambda root: truncate(root / "images/a.png"),
    "masks/a.png: cannot be used as a mask": lambda root: save(root / "masks/a.png", "not an image"),
    "masks/a.png: the labels are 50 x 30": lambda root: save(root / "masks/a.png", blob(1, (50, 30))),
    "masks/a.png: holds values that name no class: 7": lambda root: save(root / "masks/a.png", blob(7)),
    "masks/a.png: has no image": lambda root: (root / "images/a.png").unlink(),
    "masks/a.png: could belong to": lambda root: photo(root / "images/a.jpg"),
    "labels.json: not valid": lambda root: save(root / "labels.json", '{"images": ['),
    "bomb.xml: not valid": lambda root: save(root / "bomb.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'),
}


@pytest.mark.parametrize("expected", FAULTS)
def test_an_error_names_its_file_and_can_be_skipped(tmp_path, expected):
    mask_folder(tmp_path, {"a": blob(1), "b": blob(2)}, ["background", "cat", "dog"])
    FAULTS[expected](tmp_path)
    assert expected in messages(check(tmp_path), "error")
    skipping = check(tmp_path, skip_bad_files=True)
    assert skipping.ok
    assert expected.split(":")[0] in messages(skipping, "warning")
    assert "images/b.png" in [sample.image.path for sample in skipping.dataset.samples]


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ({"a": blob(1), "b": blob(255)}, "with 1 and others with 255"),
        ({"a": np.resize(np.arange(200, dtype=np.uint8), (30, 40))}, "blurred edges"),
    ],
)
def test_ambiguous_mask_values_stop_the_run(tmp_path, masks, expected):
    assert expected in messages(check(mask_folder(tmp_path, masks)), "error")


@pytest.mark.parametrize(
    ("annotation", "severity", "expected"),
    [
        ({"bbox": [100, 100, 5, 5]}, "error", "outside the image"),
        ({"bbox": ["nan", 1, 5, 5]}, "error", "outside the image or are corrupt"),
        ({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}, "error", "outside the image"),
        ({"bbox": [35, 25, 20, 20]}, "warning", "mostly outside"),
        ({"bbox": [5, 5, 0, 9]}, "warning", "cover no pixel"),
    ],
)
def test_odd_shapes(tmp_path, annotation, severity, expected):
    assert expected in messages(check(coco(tmp_path, [("cat", annotation)])), severity)


def test_labels_made_for_another_size_are_an_error(tmp_path):
    result = check(coco(tmp_path, [("cat", {"bbox": [1, 1, 5, 5]})], size=(80, 60)))
    assert "the labels are 80 x 60" in messages(result, "error")


def test_rectangular_masks_and_absent_classes_are_only_warnings(tmp_path):
    mask = np.zeros((30, 40), np.uint8)
    mask[5:15, 5:25] = 1
    result = check(mask_folder(tmp_path, {"a": mask}, ["background", "cat", "dog"]))
    assert result.ok
    assert "only rectangles" in messages(result, "warning")
    assert "no training mask shows dog" in messages(result, "warning")


def test_a_look_alike_of_a_validation_image_is_named(tmp_path):
    val = mask_folder(tmp_path / "v", {"a": blob(1, (160, 120))})
    (tmp_path / "t").mkdir()
    Image.open(val / "images/a.png").save(tmp_path / "t/again.jpg", quality=98)
    photo(tmp_path / "t/other.png", (160, 120))
    warnings = messages(check(tmp_path / "t", val=val), "warning")
    assert "again.jpg: looks much like" in warnings
    assert "other.png" not in warnings


def test_check_reports_everything_at_once_and_leaves_the_source_alone(tmp_path):
    mask_folder(tmp_path, {"[bold]a": blob(1), "b": blob(9)}, ["background", "cat", "dog"])
    truncate(tmp_path / "images/[bold]a.png")
    before = snapshot(tmp_path)
    done = cli("check", tmp_path, "--json")
    errors = [problem["file"] for problem in json.loads(done.stdout)["problems"] if problem["severity"] == "error"]
    assert (done.returncode, errors) == (1, [f"{tmp_path}/images/[bold]a.png", f"{tmp_path}/masks/b.png"])
    assert snapshot(tmp_path) == before


def test_check_imports_no_torch(demo):
    done = python("-c", f"import masksift, sys; assert masksift.check({str(demo)!r}).ok; print('torch' in sys.modules)")
    assert done.stdout == "False\n"


def test_skipping_a_broken_file_leaves_no_half_read_labels(tmp_path):
    coco(tmp_path, [("cat", {"bbox": [1, 1, 5, 5]}), ("dog", {"bbox": [1, 1]})])
    assert [sample.kind for sample in check(tmp_path, skip_bad_files=True).samples] == ["unlabeled"]


def test_what_is_ambiguous_cannot_be_skipped(tmp_path):
    assert not check(mask_folder(tmp_path, {"a": blob(1), "b": blob(255)}), skip_bad_files=True).ok


def test_too_many_classes_and_huge_annotation_files_are_refused(tmp_path):
    with pytest.raises(MasksiftError, match="the limit is 255"):
        check(coco(tmp_path / "a", [(f"c{number}", {"bbox": [1, 1, 5, 5]}) for number in range(300)]))
    with (coco(tmp_path / "b", []) / "annotations.json").open("wb") as stream:
        stream.truncate(3 * 2**30)
    assert "the limit of 2 GiB" in messages(check(tmp_path / "b"), "error")


def test_a_second_check_decodes_only_what_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_SETTLED_NANOSECONDS", 0)
    mask_folder(tmp_path, {"a": blob(1), "b": blob(1)})
    first, decoded, load = check(tmp_path), [], imaging.load
    monkeypatch.setattr(imaging, "load", lambda file: decoded.append(file) or load(file))
    assert (check(tmp_path), decoded) == (first, [])
    before = (tmp_path / "images/b.png").stat()
    truncate(tmp_path / "images/b.png")
    os.utime(tmp_path / "images/b.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (check(tmp_path).ok, decoded) == (False, [(tmp_path / "images/b.png").read_bytes()])


def test_a_deployment_renews_the_check_only_if_it_saw_a_validation_image(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_SETTLED_NANOSECONDS", 0)
    mask_folder(tmp_path, {name: blob(1) for name in "abcdefgh"})
    config = Config().with_settings({"data.sources": [tmp_path], "data.val_share": 0.5})
    first = stage.check_sources(config.data, config.checks)
    deployed = as_deployed(first.images, first.samples)
    assert first.dataset.validation
    with monkeypatch.context() as patch:
        patch.delattr(stage, "_checked")
        assert stage.check_sources(config.data, config.checks, [*deployed, *first.images]) == first
    seen_all = [Known(one.pixels, one.file, trained=True) for one in first.images]
    assert not stage.check_sources(config.data, config.checks, seen_all).dataset.validation
    assert stage.check_sources(config.data, config.checks, deployed).samples == first.samples


def test_a_cache_that_cannot_be_written_stops_no_check(demo, tmp_path):
    done = cli("check", demo, env=os.environ | {"MASKSIFT_CACHE": str(save(tmp_path / "file", "") / "cache")})
    assert (done.returncode, "cannot be written" in done.stderr) == (0, True)


def test_a_name_cannot_steer_the_terminal(tmp_path):
    save(tmp_path / "a\x1b[2Jb.png", "text")
    assert "a\\x1b[2Jb.png: cannot be read" in cli("check", tmp_path).stdout


def expecting(source, **expectation):
    return masksift.check(source, settings={"checks.expectations": [expectation], "data.skip_bad_files": True})


def test_users_add_expectations_of_their_own(tmp_path):
    mask_folder(tmp_path, {"small": blob(1), "large": blob(1, (80, 60))})
    wide = expecting(tmp_path, type="expect_column_values_to_be_between", kwargs={"column": "width", "min_value": 50})
    assert "small.png: your expectation" in messages(wide, "error")
    assert "large.png" not in messages(wide, "error")
    many = expecting(tmp_path, type="expect_table_row_count_to_be_between", kwargs={"min_value": 3}, severity="warning")
    assert "fails for the images table" in messages(many, "warning")
    with pytest.raises(MasksiftError, match="expect_miracles is not usable"):
        expecting(tmp_path, type="expect_miracles", kwargs={})
    with pytest.raises(MasksiftError, match="has the columns file"):
        expecting(tmp_path, type="expect_column_values_to_not_be_null", kwargs={"column": "colour"})


MARKUP = "<img src=x onerror=alert(1)>$x"


def test_markup_in_names_stays_text_in_data_docs_and_overlays(tmp_path):
    source = mask_folder(tmp_path / "data", {MARKUP: blob(1)}, ["background", MARKUP, "dog"])
    expectations = [
        {"table": table, "type": kind, "kwargs": {"column": column, "value_set": ["<script>x"]}, "severity": "warning"}
        for table, column in (("images", "file"), ("classes", "name"))
        for kind in ("expect_column_values_to_be_in_set", "expect_column_distinct_values_to_be_in_set")
    ]
    config = Config().with_settings(
        {"data.sources": [source], "data.val_share": 0, "checks.expectations": expectations}
    )
    for run in ("first", "second"):
        run_stages(STAGES[:3], RunFolder(tmp_path / run), config)
    masksift.check(config=config, overlays=tmp_path / "overlays.html")
    pages = [*tmp_path.glob("first/stages/validate/data_docs/*.html"), tmp_path / "overlays.html"]
    assert len(pages) == 3
    for page in (file.read_text() for file in pages):
        assert "onerror=alert(1)" in page
        assert "<img src=x" not in page
        assert "<script" not in page
        assert not re.search(r"<link[^>]*http|src=.http|url\(", page)
    assert len({file.read_bytes() for file in tmp_path.glob("*/stages/validate/manifest.json")}) == 1
    with pytest.raises(MasksiftError, match="was not written by masksift"):
        masksift.check(source, overlays=source / "classes.txt")


def test_every_one_of_many_faults_is_listed(tmp_path):
    for number in range(300):
        save(tmp_path / f"{number}.jpg", "text")
    save(tmp_path / "phone.HEIC", "text")
    result = check(tmp_path)
    assert len(messages(result, "error").splitlines()) == 300
    assert "phone.HEIC: is not read" in messages(result, "warning")


def test_json_is_printed_even_when_nothing_can_be_read(tmp_path):
    done = cli("check", tmp_path / "absent", "--json")
    assert done.returncode == 1
    assert "no such folder" in json.loads(done.stdout)["problems"][0]["message"]


@pytest.mark.parametrize(
    ("annotations", "name", "other_image", "namesake"),
    [
        ("labels.json", "clip2/0001.png", "clip2/0002.png", "clip1/0001.png"),
        ("train/labels.json", "0001.png", "train/0002.png", "valid/0001.png"),
    ],
)
def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path, annotations, name, other_image, namesake):
    photo(tmp_path / other_image)
    photo(tmp_path / namesake)
    save(tmp_path / annotations, {"images": [{"id": 1, "file_name": name}], "categories": [], "annotations": []})
    assert f"its image {name} is not in" in messages(check(tmp_path), "error")
