"""Related images stay on one side of the split, and stay there."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from masksift import MasksiftError, imaging
from masksift.config import ChecksConfig, DataConfig
from masksift.data.checks.sources import check_sources
from masksift.data.groups import found_groups
from masksift.data.history import as_deployed
from masksift.data.likeness import near_copies, thumbnail_of
from masksift.data.readers import inspection
from tests.scenes import disc, ground, spotted, write_pairs
from tests.sources import check, messages, save


def frame(clip, number):
    return [plane[:, 2 * number : 2 * number + 96] for plane in spotted(clip, (96, 180))]


def unlike(unit, number):
    return spotted(100 * unit + number)


def turned(unit, number):
    image, mask = (np.rot90(plane[:, :: 1 - 2 * (number % 2)], number) for plane in spotted(unit))
    return image + 5 * number, mask


def stems(samples):
    return {sample.image.path.removeprefix("images/").rpartition(".")[0] for sample in samples}


@pytest.mark.parametrize(
    ("name", "picture", "settings", "grounds"),
    [
        ("Patient_{0:02}_z{1}".format, unlike, {}, "patient, clip or scene"),
        ("north{0}-tile-{1}".format, unlike, {}, "patient, clip or scene"),
        (lambda unit, n: f"part{unit}" + f"_aug{n}" * bool(n), unlike, {}, "augmented copies"),
        ("monday{0}/{1:05}".format, frame, {}, "numbered files"),
        (lambda unit, n: f"{5 * unit + n}", frame, {}, "numbered files"),
        (lambda unit, n: np.random.default_rng([unit, n]).bytes(6).hex(), turned, {}, "near-copies"),
        ("{1}@{0}".format, unlike, {"group_by": r"@(\d+)"}, "data.group_by"),
    ],
)
def test_whole_groups_are_held_out(tmp_path, name, picture, settings, grounds):
    units = {name(unit, number): unit for unit in range(9) for number in range(5)}
    write_pairs(tmp_path, {name(unit, number): picture(unit, number) for unit in range(9) for number in range(5)})
    result = check(tmp_path, val_share=0.25, **settings)
    held, trained = (
        {units[stem] for stem in stems(part)} for part in (result.dataset.validation, result.dataset.training())
    )
    assert (len(result.samples), held & trained) == (45, set())
    assert 1 < len(held) < 5
    assert grounds in " ".join(result.assumptions)
    assert all(Path(file).is_file() for file in result.as_json()["validation"])


def test_a_pattern_overrules_the_names_and_must_match(tmp_path):
    write_pairs(tmp_path, {f"case{n % 2}_{n}": spotted(n) for n in range(20)})
    assert 2 <= len(check(tmp_path, val_share=0.2, group_by=r"_\d+\.png").dataset.validation) <= 8
    with pytest.raises(MasksiftError, match="matches no path"):
        check(tmp_path, val_share=0.2, group_by="ward")


def test_the_unlabeled_frames_of_a_held_out_clip_do_not_train(tmp_path):
    masked = write_pairs(tmp_path / "a", {f"clip{clip}_0": spotted(clip) for clip in range(6)})
    for clip in range(6):
        save(tmp_path / "b" / f"clip{clip}_1.png", ground(50 + clip))
    dataset = check(masked, tmp_path / "b", val_share=0.3).dataset
    assert {stem[:5] for stem in stems(dataset.validation)}.isdisjoint(stem[:5] for stem in stems(dataset.training()))
    assert len(dataset.training()) == 12 - 2 * len(dataset.validation) < 12


def test_of_a_single_clip_the_end_validates(tmp_path):
    result = check(write_pairs(tmp_path, {f"{n}": frame(0, n) for n in range(40)}), val_share=0.2)
    assert stems(result.dataset.validation) == set(map(str, range(32, 40)))
    assert "31" not in stems(result.dataset.training())
    assert len(result.dataset.training()) > 20


def fixed_camera(seed):
    image = ground(0)
    image[disc(np.random.default_rng(seed).uniform(10, 86, 2), 3)] //= 2
    return image + np.random.default_rng(seed).integers(6, size=image.shape, dtype=np.uint8)


@pytest.mark.parametrize(("picture", "most"), [(ground, 1), (fixed_camera, 40)])
def test_thousands_of_numbered_images_are_not_one_group(picture, most):
    thumbnails = [thumbnail_of(Image.fromarray(picture(number))) for number in range(2000)]
    groups = found_groups([f"frame_{number:05}.jpg" for number in range(2000)], thumbnails, range(2000))
    assert np.bincount(list(map(groups.of, range(2000)))).max() <= most


def test_near_copies_of_the_users_validation_images_do_not_train(tmp_path):
    val = write_pairs(tmp_path / "v", {"a": spotted(0), "b": spotted(1)})
    copies = {"mirrored": turned(0, 1), "darker": (spotted(1)[0] // 2, spotted(1)[1])}
    source = write_pairs(tmp_path / "t", copies | {f"{n}": spotted(n) for n in range(2, 12)}, suffix=".jpg")
    result = check(source, val=val)
    assert stems(result.dataset.training()) == set(map(str, range(2, 12)))
    assert "darker.jpg: looks much like" in messages(result, "warning")


def test_a_fixed_camera_keeps_its_training_images(tmp_path):
    pairs = {f"{n}": (fixed_camera(n), spotted(n)[1]) for n in range(30)}
    val = write_pairs(tmp_path / "v", dict(list(pairs.items())[:8]))
    assert len(check(write_pairs(tmp_path / "t", dict(list(pairs.items())[8:])), val=val).dataset.training()) > 19


def resave(root, monkeypatch, rename=str):
    for file in sorted(root.glob("images/*")):
        Image.open(file).save(file.with_name(f"{rename(file.stem)}.webp"), quality=80)
        (root / "masks" / file.name).rename(root / "masks" / f"{rename(file.stem)}.png")
        file.unlink()


def resave_and_rename(root, monkeypatch):
    resave(root, monkeypatch, "new {}".format)


def decode_otherwise(root, monkeypatch):
    decoded = imaging.upright_rgb
    monkeypatch.setattr(imaging, "upright_rgb", lambda image: decoded(image).point(lambda value: 255 - value))
    monkeypatch.setattr(inspection, "code_version", lambda: "later")


@pytest.mark.parametrize("change", [resave, resave_and_rename, decode_otherwise])
def test_the_split_and_the_leak_guard_survive(tmp_path, monkeypatch, change):
    source = write_pairs(tmp_path / "a", {f"{n}": spotted(n) for n in range(24)})
    first = check_sources(DataConfig(sources=[source]), ChecksConfig())
    history = as_deployed(first.images, first.samples)
    change(source, monkeypatch)
    for share in (0.2, 1):
        later = check_sources(DataConfig(sources=[source], val_share=share), ChecksConfig(), history).dataset
        assert {stem.removeprefix("new ") for stem in stems(later.validation)} == stems(first.dataset.validation)
        assert {sample.digest for sample in later.samples}.isdisjoint(sample.digest for sample in first.samples)


def test_a_near_copy_of_what_a_deployed_version_saw_is_not_scored(tmp_path):
    source = write_pairs(tmp_path / "a", {f"{n}": spotted(n) for n in range(8)})
    first = check_sources(DataConfig(sources=[source], val_share=0), ChecksConfig())
    val = write_pairs(tmp_path / "v", {"x": turned(3, 1), "y": spotted(20)})
    later = check_sources(
        DataConfig(sources=[source], val=val), ChecksConfig(), as_deployed(first.images, first.samples)
    )
    assert (stems(later.dataset.validation), len(later.dataset.training())) == ({"y"}, 8)


def test_a_mask_that_changed_after_ingest_is_refused(tmp_path):
    dataset = check(write_pairs(tmp_path, {"a": spotted(0), "b": spotted(1)})).dataset
    shutil.copy(tmp_path / "masks/a.png", tmp_path / "masks/b.png")
    with pytest.raises(MasksiftError, match=r"b\.png: changed since it was ingested"):
        list(map(dataset.true_mask, dataset.samples))


def test_copies_are_found_among_thousands_of_pictures():
    pictures = np.random.default_rng(0).integers(40, 200, (3000, 16, 16), np.uint8)
    pictures[2997:] = pictures[5] + 9, pictures[6][:, ::-1], np.rot90(pictures[7])
    found = near_copies([picture.tobytes() for picture in pictures], range(2500), 16)
    assert found == [(5, 2997), (6, 2998), (7, 2999)]
