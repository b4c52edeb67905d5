"""Kills, a full disk and damaged files."""

import io
import os
import resource
import signal

import pytest
import torch

import masksift
from masksift.serving.repository import Repository
from masksift.storage.cache import cache_root, read_sealed, write_sealed
from masksift.training.checkpoints import read_checkpoint
from tests.runs import PROJECT, QUICK, as_options, cli, python, snapshot

MOMENTS = [
    ("SIGKILL", "stages/ingest$"),
    ("SIGTERM", "/grabcut/#20"),
    ("SIGKILL", "stages/pseudo_label$"),
    ("SIGKILL", "stages/validate$"),
    ("SIGKILL", "/features/#5"),
    ("SIGTERM", "/checkpoints/baselines/#30"),
    ("SIGKILL", "/checkpoints/[^/]*$#30"),  # in the main training
    ("SIGKILL", "stages/export$"),
    ("SIGTERM", "stages/gate$"),
    ("SIGKILL", "model_repository/segment/1$"),
]


def live_digest(run):
    repository = Repository(run / "model_repository")
    return repository.versions(), repository.card(1).digest


@pytest.mark.slow
def test_a_run_killed_in_every_stage_ends_with_the_same_model(finished_run, demo, tmp_path):
    environment = os.environ | {"MASKSIFT_CACHE": str(tmp_path / "cache")}
    command, said = ["run", demo, "--out", tmp_path / "run", *as_options(QUICK)], ""
    for name, moment in MOMENTS:
        done = python("-m", "tests.dying_run", name, moment, *command, env=environment, cwd=PROJECT)
        assert done.returncode == -signal.Signals[name], (moment, done.stderr)
        said += done.stderr
        if moment == "/features/#5":  # and one entry of each cache is damaged
            for kind in ("features", "grabcut"):
                entry = next(tmp_path.glob(f"cache/{kind}/*/[!.]*"))
                entry.write_bytes(entry.read_bytes()[:-9] + b"1" * 5 + entry.read_bytes()[-4:])
    assert said.count("Resuming after step") == 2
    assert cli(*command, env=environment).returncode == 0
    assert live_digest(tmp_path / "run") == live_digest(finished_run)


@pytest.mark.slow
def test_a_checkpoint_from_other_settings_is_not_resumed(run_copy, demo):
    command = ["run", demo, "--out", run_copy, *as_options(QUICK | {"train.baseline": False})]
    for seed in (1, 2):
        done = python(
            "-m", "tests.dying_run", "SIGKILL", "/checkpoints/#3", *command, "--set", f"seed={seed}", cwd=PROJECT
        )
        assert "Resuming" not in done.stderr
    assert len(list(run_copy.glob("checkpoints/*.pt"))) == 2


def test_a_full_disk_gets_a_message_and_loses_nothing(run_copy, demo):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    masksift.run(demo, out=run_copy, settings=QUICK)  # ingest now learns what was deployed
    before = snapshot(run_copy)
    other = QUICK | {"train.steps": 2, "train.baseline": False}
    done = cli("run", demo, "--out", run_copy, *as_options(other), preexec_fn=fill_the_disk)
    assert (done.returncode, "free space" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert snapshot(run_copy) == before
    assert masksift.run(demo, out=run_copy, settings=QUICK).approved


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return os.mkdir, (str(self.file),)


def test_a_checkpoint_runs_no_code(tmp_path):
    torch.save({"steps_done": Payload(tmp_path / "ran")}, buffer := io.BytesIO())
    write_sealed(tmp_path / "checkpoint.pt", buffer.getvalue())
    assert read_checkpoint(tmp_path / "checkpoint.pt") is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b"x" + b[1:], lambda b: bytes(len(b))])
def test_a_damaged_entry_counts_as_missing(damage):
    write_sealed(entry := cache_root() / "entry", b"content")
    assert read_sealed(entry) == b"content"
    entry.write_bytes(damage(entry.read_bytes()))
    assert read_sealed(entry) is None
