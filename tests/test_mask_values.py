"""Mask values are read as a person sees them, or refused with both readings."""

import textwrap

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.scenes import disc
from tests.sources import blob, check, mask_folder, messages, named_mask, photo, save

RED, GREEN, BLACK = (200, 0, 0), (0, 150, 0), (0, 0, 0)


def two(first=1, second=2):
    mask = blob(first)
    mask[20:26, 4:12] = second
    return mask


def coloured(labels, colours=(BLACK, RED, GREEN)):
    return np.array(colours, np.uint8)[labels]


def pixels(result):
    assert result.ok, str(result)
    return {name: found["pixels"] for name, found in result.as_json()["classes"].items() if found["pixels"]}


def as_advised(source, reading=0):
    """Save the source file that the refusal prints, with one of its readings, and check again."""
    (advice,) = (problem.message.partition(":\n")[2] for problem in check(source).problems if ":\n" in problem.message)
    lines = textwrap.dedent(advice).splitlines()
    if reading:
        other = [line[2:] for line in lines if line.startswith("# ") and line != "# or"][reading - 1]
        lines = [other if line.startswith(other.partition(":")[0]) else line for line in lines]
    save(source / "source.yaml", "\n".join(lines))
    return check(source)


@given(st.lists(st.sampled_from(["RGB", "RGBA", "palette", "shuffled palette"]), min_size=2, max_size=3), st.booleans())
def test_colours_read_alike_however_each_mask_stores_them(tmp_path_factory, modes, with_legend):
    root = tmp_path_factory.mktemp("colours")
    for number, mode in enumerate(["RGB", *modes]):
        order = [2, 0, 1] if mode.startswith("shuffled") else [0, 1, 2]
        mask = Image.fromarray(np.array(order, np.uint8)[two()])
        mask.putpalette(bytes(value for index in np.argsort(order) for value in (BLACK, RED, GREEN)[index]))
        photo(root / f"images/{number}.png")
        (root / "masks").mkdir(exist_ok=True)
        mask.convert(mode if mode.isupper() else "P").save(root / f"masks/{number}.png")
    if with_legend:
        save(root / "labelmap.txt", "moss:0,150,0::\nrust:200,0,0::\nbackground:0,0,0::")
    found, count = pixels(check(root)), len(modes) + 1
    assert [found[name] for name in (("rust", "moss") if with_legend else ("#c80000", "#009600"))] == [
        175 * count,
        48 * count,
    ]


@pytest.mark.parametrize(
    ("file", "text", "mask"),
    [
        ("classes.txt", "# our classes\nbackground\ncat\n// and\ndog\n\n", two()),
        ("classes.txt", "background\n\ncat\n\ndog", two()),
        ("classes.txt", "background\ncat\n\ndog", two(1, 3)),
        ("classes.txt", "background\ncat\n\ndog", two()),
        ("classes.txt", "cat\ndog", two()),
        ("classes.txt", "0 background\n7: cat\n90, dog", two(7, 90)),
        ("classes.csv", "Name;Value\r\ndog;5\r\ncat;255\r\n", two(255, 5)),
        ("class_dict.csv", "name,r,g,b\nbackground, 0, 0, 0\ncat,200,0,0\ndog,0,150,0", coloured(two())),
        ("label_colors.txt", "0 0 0\tbackground\n90 90 90 cat\n255 255 255 dog", two(90, 255)),
        ("class_names.txt", "_background_\ncat\ndog", coloured(two(), (BLACK, (128, 0, 0), (0, 128, 0)))),
    ],
)
def test_no_form_of_list_shifts_the_names(tmp_path, file, text, mask):
    save(mask_folder(tmp_path, {"a": mask}) / file, text)
    assert pixels(check(tmp_path)) == {"background": 977, "cat": 175, "dog": 48}


def test_names_that_end_in_numbers_stay_names(tmp_path):
    result = check(mask_folder(tmp_path, {"a": two()}, ["background", "grade 1", "grade 2"]))
    assert result.classes == ["background", "grade 1", "grade 2"]


def smooth(labels):
    return cv2.GaussianBlur(labels, (3, 3), 0.6)


def instances(count):
    mask = np.zeros((30, 40), np.uint8)
    for number in range(count):
        mask[3:8, 7 * number : 7 * number + 4] = number + 1
    return mask


@pytest.mark.parametrize(
    ("masks", "classes", "cause", "first", "second"),
    [
        ([two(100, 255)], None, "255 may be a class", {"class_255": 48}, {"class_100": 175}),
        ([smooth(blob(255))], None, "blurred edges", {"foreground": 175}, None),
        ([smooth(coloured(two()))], None, "blurred edges", {"#c80000": 175, "#009600": 48}, None),
        ([instances(n) for n in (1, 3, 5)], None, "may number objects", {"object": 180}, {"class_5": 20}),
        ([two()], ["cat", "dog", "bird"], "starts with cat", {"cat": 175}, {"dog": 175}),
        ([two(80, 160)], ["background", "cat", "dog"], "grey levels", {"cat": 175, "dog": 48}, None),
    ],
)
def test_two_plausible_readings_are_both_shown_and_either_can_be_saved(tmp_path, masks, classes, cause, first, second):
    source = mask_folder(tmp_path, {f"m{number}": mask for number, mask in enumerate(masks)}, classes)
    assert cause in messages(check(source, skip_bad_files=True), "error")
    for reading, expected in enumerate(filter(None, (first, second))):
        (source / "source.yaml").unlink(missing_ok=True)
        assert pixels(as_advised(source, reading)).items() >= expected.items()


def test_a_gap_that_could_mean_either_is_refused(tmp_path):
    source = mask_folder(tmp_path, {"a": two(1, 3)}, ["background", "cat", "", "dog", "bird"])
    assert "3 could be dog or bird" in messages(check(source), "error")


@pytest.mark.parametrize("colours", [(BLACK, RED, GREEN), (BLACK, (120,) * 3, (255,) * 3)])
def test_a_jpeg_mask_loses_no_class(tmp_path, colours):
    labels = disc((30, 30), 20) + 2 * disc((70, 65), 18)
    photo(tmp_path / "images/a.png", (96, 96))
    save(tmp_path / "masks/a.jpg", coloured(labels, colours))
    assert "JPEG" in messages(check(tmp_path), "error")
    assert sorted(pixels(as_advised(tmp_path)).values()) == pytest.approx(sorted(np.bincount(labels.ravel())), rel=0.06)


def test_a_mask_in_the_alpha_band_is_read_even_where_it_covers_everything(tmp_path):
    masks = {name: np.dstack([blob(0)] * 3 + [alpha]) for name, alpha in (("a", blob(255)), ("b", blob(0) + 255))}
    assert pixels(check(mask_folder(tmp_path, masks)))["foreground"] == 175 + 1200


@pytest.mark.parametrize("missing", [np.nan, -9999, -3.4e38])
def test_no_data_in_a_mask_is_ignored(tmp_path, missing):
    photo(tmp_path / "images/a.png")
    save(tmp_path / "masks/a.tif", np.where(two() == 2, missing, two().astype(np.float32)))
    assert np.array_equal(named_mask(check(tmp_path)), np.array(["background", "foreground", ""])[two()])


def test_a_batch_that_lacks_a_class_teaches_no_background(tmp_path):
    mask_folder(tmp_path / "may", {"a": two()}, ["background", "cat", "dog"])
    mask_folder(tmp_path / "june", {"b": blob()}, ["background", "cat"])
    assert "june/classes.txt: lacks dog" in messages(check(tmp_path), "error")


@pytest.mark.parametrize(
    "table",
    [
        "id,name,note\n0,background,checked\n1,cat,\n2,dog,ask again",
        "group;Class;value\nrest;background;0.0\npets;cat;1.0\npets;dog;2.0",
        "0,,background\n1,,cat\n2,,dog",
    ],
)
def test_other_columns_of_a_spreadsheet_are_no_part_of_the_names(tmp_path, table):
    save(mask_folder(tmp_path, {"a": two()}) / "classes.csv", table)
    assert np.array_equal(named_mask(check(tmp_path)), np.array(["background", "cat", "dog"])[two()])
