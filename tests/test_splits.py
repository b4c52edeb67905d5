import shutil

from PIL import Image

from masksift.config import ChecksConfig, DataConfig
from masksift.data.checks.sources import check_sources
from masksift.data.history import Known
from tests.sources import blob, check, coco, mask_folder, messages, photo, save


def masked(root, numbers):
    return mask_folder(root, {str(number): blob() for number in numbers}, ["background", "cat"])


def digests(samples):
    return {sample.digest for sample in samples}


def test_adding_images_moves_no_old_one_across_the_split(tmp_path):
    before = check(masked(tmp_path, range(60)), val_share=0.3).dataset
    after = check(masked(tmp_path, range(60, 90)), val_share=0.3).dataset
    assert 9 < len(before.validation) < 30
    assert digests(before.validation) <= digests(after.validation)
    assert digests(before.training()) <= digests(after.training())


def test_a_copy_of_a_validation_image_is_left_out_even_in_another_file_format(tmp_path):
    training, val = masked(tmp_path / "a", range(2)), masked(tmp_path / "b", [9])
    Image.open(val / "images/9.png").save(training / "images/copy.bmp")
    result = check(training, val=val)
    assert len(result.dataset.training()) == 2
    assert "copy.bmp: the same picture as the validation image" in messages(result, "warning")


def test_a_held_out_image_does_not_train_through_its_boxes(tmp_path):
    masks, boxes = masked(tmp_path / "a", [0]), coco(tmp_path / "b", [("cat", {"bbox": [1, 1, 5, 5]})])
    shutil.copy(masks / "images/0.png", boxes / "images/a.png")
    assert [sample.split for sample in check(masks, boxes, val_share=1).dataset.samples] == ["val"]
    assert [sample.kind for sample in check(boxes, masks).dataset.samples] == ["mask"]
    assert "1 images repeat another's pixels" in str(check(boxes, masks))


def test_a_later_source_that_empties_an_image_is_told_that_the_boxes_stay(tmp_path):
    boxes, emptied = coco(tmp_path / "a", [("cat", {"bbox": [1, 1, 5, 5]})]), coco(tmp_path / "b", [])
    shutil.copy(boxes / "images/a.png", emptied / "images/a.png")
    result = check(boxes, emptied)
    assert [sample.kind for sample in result.dataset.samples] == ["boxes"]
    assert f"its objects in {boxes / 'annotations.json'} are kept" in messages(result, "warning")
    assert "are kept" not in messages(check(emptied, boxes), "warning")


def test_what_a_deployed_model_saw_never_validates(tmp_path):
    source, val = masked(tmp_path / "a", range(4)), masked(tmp_path / "b", range(2))
    held_out = check_sources(DataConfig(sources=[source], val_share=1), ChecksConfig()).dataset.validation
    explicit = check_sources(DataConfig(sources=[source], val=val), ChecksConfig()).dataset.validation
    seen = [Known(sample.digest, trained=True) for sample in (held_out[0], explicit[0])]
    after = check_sources(DataConfig(sources=[source], val_share=1), ChecksConfig(), seen)
    assert after.dataset.validation == held_out[1:]
    result = check_sources(DataConfig(sources=[source], val=val), ChecksConfig(), seen)
    assert result.dataset.validation == explicit[1:]
    assert "a deployed model was trained on it" in messages(result, "warning")


def test_split_folders_count_and_similar_names_do_not(tmp_path):
    for folder in ("train", "valid", "test", "test_tubes"):
        photo(tmp_path / folder / "images/a.png")
        save(tmp_path / folder / "masks/a.png", blob())
    splits = {sample.image.path.split("/")[0]: sample.split for sample in check(tmp_path).dataset.samples}
    assert splits == {"train": "train", "test_tubes": "train", "valid": "val"}


def test_labelled_shares_are_exact_and_nested(tmp_path):
    masked(tmp_path, range(16))
    eighth, half = (check(tmp_path, masked_share=share).dataset for share in (1 / 8, 1 / 2))
    assert (len(eighth.training("mask")), len(eighth.training("unlabeled"))) == (2, 14)
    assert digests(eighth.training("mask")) < digests(half.training("mask"))
    boxed = check(tmp_path, masked_share=1 / 2, withheld_as="boxes").dataset.training("boxes")
    assert [(box.x0, box.y0, box.x1, box.y1) for sample in boxed for box in sample.boxes] == [(10, 5, 30, 15)] * 8
