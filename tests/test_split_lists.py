"""Splits that are given as lists of image names."""

import pytest

from tests.sources import blob, check, mask_folder, messages, save


def source(root, *names):
    return mask_folder(root, dict.fromkeys(names, blob()), ["background", "leaf"])


def splits(result):
    return {sample.image.path.replace("images/", ""): sample.split for sample in result.dataset.samples}


@pytest.mark.parametrize("file", ["val.txt", "Validation.TXT", "val_list.txt", "splits/valid.txt"])
@pytest.mark.parametrize(
    "line",
    [
        "leaf 1.2",
        "\ufeffLeaf 1.2.jpg \r",
        "./images/leaf 1.2.png masks/leaf 1.2.png",
        "C:\\sets\\images\\leaf 1.2.png,3",
    ],
)
def test_listed_images_validate_and_those_of_the_test_list_are_set_aside(tmp_path, file, line):
    source(tmp_path, "leaf", "leaf 1", "leaf 1.2", "stem")
    save(tmp_path / file, f"{line}\n\nnot downloaded\n")
    save(tmp_path / "test.txt", "stem 1\n")
    result = check(tmp_path, val_share=0.5)
    assert splits(result) == {"leaf.png": "train", "leaf 1.png": "train", "leaf 1.2.png": "val"}
    assert ".txt" not in messages(result, "warning")


def test_an_image_in_the_training_list_trains(tmp_path):
    source(tmp_path, "a", "b")
    save(tmp_path / "train.txt", "a\n")
    save(tmp_path / "val.txt", "a\nb\n")
    assert splits(check(tmp_path)) == {"a.png": "train", "b.png": "val"}


def test_a_list_speaks_only_of_its_own_folder(tmp_path):
    for site in ("north", "south"):
        source(tmp_path / site, "a", "b")
    save(tmp_path / "south/val.txt", "a\n")
    assert [name for name, split in splits(check(tmp_path)).items() if split == "val"] == ["south/a.png"]


def test_a_line_is_not_taken_for_a_namesake_in_another_folder(tmp_path):
    source(tmp_path / "first", "a", "b")
    save(tmp_path / "test.txt", "second/images/a.png\n")
    result = check(tmp_path)
    assert set(splits(result)) == {"first/a.png", "first/b.png"}
    assert "test.txt: names no image" in messages(result, "warning")


def test_a_name_that_fits_two_images_is_refused_unless_their_folders_say_the_split(tmp_path):
    for folder in ("train", "other"):
        source(tmp_path / folder, "a")
    save(tmp_path / "val.txt", "a\n")
    assert "a could be other/images/a.png or train/images/a.png" in messages(check(tmp_path), "error")
    (tmp_path / "other").rename(tmp_path / "val")
    assert splits(check(tmp_path)) == {"train/a.png": "train", "val/a.png": "val"}
