"""The cache keeps to its size, and features to a quarter of theirs."""

import os

import pytest
import torch

import masksift
from masksift import MasksiftError
from masksift.config import NetworkConfig
from masksift.networks.device import Compute
from masksift.networks.features import FeatureCache
from masksift.networks.int8 import quantise_frozen
from masksift.networks.packing import packed, unpacked
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.networks.trunks import Trunk
from masksift.runtime import parallel
from masksift.storage.cache import cache_folder, read_sealed, write_sealed
from masksift.storage.pruning import cache_in_use
from tests.runs import cli
from tests.sources import blob, check, mask_folder, save


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Five megabytes, the oldest first."""
    monkeypatch.setenv("MASKSIFT_CACHE", str(tmp_path))
    files = [cache_folder("features", "any") / str(number) for number in range(5)]
    for age, file in enumerate(reversed(files), 1):
        write_sealed(file, bytes(10**6 - 4))
        os.utime(file, (1e9 - age,) * 2)
    return files


def test_a_job_that_adds_to_it_drops_what_was_used_longest_ago(entries, monkeypatch):
    monkeypatch.setenv("MASKSIFT_CACHE_GB", "0.0031")
    with cache_in_use():
        read_sealed(entries[0])
        write_sealed(entries[0].with_name("new"), b"1")
    assert [file.exists() for file in entries] == [True, False, False, True, True]
    monkeypatch.setenv("MASKSIFT_CACHE_GB", "a lot")
    with pytest.raises(MasksiftError, match="number of gigabytes"):
        masksift.cache()


def test_pruning_spares_running_jobs_and_other_files(entries, tmp_path):
    others = [save(tmp_path / name, "mine") for name in ("notes.txt", "features/mine/a.txt", f"triton/{'0' * 16}/a")]
    with cache_in_use():
        read_sealed(entries[1])
        assert "Freed 4.0 MB" in cli("cache", "--prune").stdout
    assert masksift.cache().sizes == {"features": 10**6}
    assert masksift.cache(prune=True).sizes == {}
    assert all(file.exists() for file in others)


@pytest.mark.parametrize("channels", [384, 5])
def test_packed_features_are_within_half_a_step(channels):
    maps = torch.randn(28, 28, channels, generator=torch.Generator().manual_seed(0))
    maps[..., 0], maps[3, 3, 1] = 2, 90
    for halves, steps in ((True, 15), (False, 255)):
        (back,) = unpacked(content := packed([maps], halves))
        assert ((back - maps).abs() <= (maps.amax((0, 1)) - maps.amin((0, 1))) / steps / 2 + 1e-4).all()
        assert channels == 5 or len(content) < (0.26 if halves else 0.51) * 2 * maps.numel()


@torch.no_grad()
def test_an_int8_trunk_keeps_its_features_beside_a_flat_border():
    trunk = Trunk(NetworkConfig(), (112, 112)).eval()
    noise = torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    image = 255 * torch.nn.functional.interpolate(noise, (112, 112), mode="bilinear")
    image[..., :42] = 0
    exact = trunk(image)[-1]
    quantise_frozen(trunk)
    assert 0.97 < torch.cosine_similarity(trunk(image)[-1], exact).mean() < 1


def test_an_images_features_do_not_depend_on_which_others_were_missing(tmp_path, monkeypatch):
    dataset = check(mask_folder(tmp_path / "data", dict.fromkeys("abcde", blob()))).dataset
    network, last = SegNet(NetworkSpec(config=NetworkConfig(), size=(112, 112), class_count=2)), dataset.samples[-1]
    found = []
    for samples in (dataset.samples, [last]):
        monkeypatch.setenv("MASKSIFT_CACHE", str(tmp_path / f"cache of {len(samples)}"))
        features = FeatureCache(network, Compute.choose("cpu"))
        features.fill(dataset, samples)
        found.append([features.read(one)[-1] for one in samples])
    assert torch.equal(found[0][-1], found[1][0])
    assert not torch.equal(found[0][-1], found[0][0])


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", 64)])
def test_threads_follow_a_pods_quota(tmp_path, monkeypatch, quota, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(parallel, "_QUOTA_FILE", save(tmp_path / "cpu.max", quota))
    assert parallel.core_count() == cores
