import pytest
import torch

from masksift.serving.repository import Repository
from tests.gradient_worker import gradients
from tests.runs import PROJECT, QUICK, as_options, python
from tests.servers import free_port


def torchrun(*arguments):
    job = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    done = python("-m", "torch.distributed.run", *job, *arguments, cwd=PROJECT)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_two_processes_get_the_gradients_of_one_on_the_joined_batch(tmp_path):
    torchrun("-m", "tests.gradient_worker", tmp_path / "gradients.pt")
    sharded = torch.load(tmp_path / "gradients.pt")
    for case, joined in gradients().items():
        assert (sharded[case] - joined).norm() < 1e-7 * joined.norm(), case


@pytest.mark.slow
def test_a_whole_run_works_under_torchrun(demo, tmp_path):
    torchrun("-m", "masksift", "run", demo, "--out", tmp_path, *as_options(QUICK | {"export.precision": "float32"}))
    assert Repository(tmp_path / "model_repository").versions() == [1]
