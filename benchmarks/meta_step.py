"""Time masksift's MetaSeg step beside the paper's recipe, in one run: DeepLabv3+ on ResNet-50, random data.

    python benchmarks/meta_step.py --json

`paper`, `exact` and `default` all follow the paper's Algorithm 1, with the trunk decoupled and trained.
`paper` differentiates through the virtual step in PyTorch's default precision. `exact` is our step with a meta step
on every iteration, and `default` has one on every k-th. `remedies` adds what the default method does besides:
training on the masked batch, and calibration. With --cps, the CPS step is timed against an eager float32 one.
"""

import json
import statistics
import time
from collections.abc import Callable
from typing import Annotated, Any, get_args

import torch
import typer
from torch.func import functional_call

from masksift.config import Config, MetaSegConfig, TrainConfig
from masksift.data.evidence import Certainty, Evidence
from masksift.networks.cam_net import CamNet
from masksift.networks.device import Compute
from masksift.networks.inputs import Inputs
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.training.augment import RANDOM_NUMBERS
from masksift.training.batches import Batch, Batches
from masksift.training.losses import pixel_losses
from masksift.training.plan import Plan
from masksift.training.setup import make_method
from masksift.training.streams import Stream

CLASS_COUNT = 21
Step = Callable[[int, Batches], object]

SETTINGS = {
    "train.method": "metaseg",
    "train.steps": 600,
    "train.batch_size": 8,  # unused: the batches are made here
    "train.compile": False,
    "train.trunk_steps": 0,
    "train.network": {"trunk": "resnet50", "head": "deeplabv3plus", "pretrained": False},
    "train.optimizer": {"name": "sgd", "rate": 0.01, "trunk_rate": 0.01, "weight_decay": 0, "warmup_share": 0},
    "train.cross.ramp_share": 0,
    "train.cross.strong_augmentation": False,
}
ALGORITHM_1 = {"train.metaseg.calibration": False, "train.metaseg.train_on_masks": False}


def new_network(config: TrainConfig, size: int) -> SegNet:
    torch.manual_seed(0)
    return SegNet(NetworkSpec(config=config.network, size=(size, size), class_count=CLASS_COUNT))


def paper_step(config: TrainConfig, size: int, device: torch.device) -> Step:
    """Virtual-train, meta-train by double backward, and actual-train, each with its own forward pass."""
    network = new_network(config, size).to(device)
    cam_net = CamNet(network.trunk.channels, CLASS_COUNT, config.metaseg).to(device)
    optimizer = torch.optim.SGD(network.parameters(), config.optimizer.rate, momentum=0.9)
    cam_optimizer = torch.optim.Adam(cam_net.parameters(), config.metaseg.rate)

    def weights_of(features: list[torch.Tensor], weak: Batch) -> torch.Tensor:
        return torch.where(weak.guessed, cam_net(features, weak.pseudo.guess).sigmoid(), 1)

    def step(_: int, batches: Batches) -> None:
        weak, clean = batches["weak"], batches["masked"]
        with torch.no_grad():
            weak_features, clean_features = network.features(weak.inputs), network.features(clean.inputs)
        head = dict(network.head.named_parameters())
        loss = (weights_of(weak_features, weak) * pixel_losses(network.head(weak_features), weak.pseudo.guess)).mean()
        gradients = torch.autograd.grad(loss, list(head.values()), create_graph=True)
        virtual = {name: p - config.optimizer.rate * g for (name, p), g in zip(head.items(), gradients, strict=True)}
        clean_loss = pixel_losses(
            functional_call(network.head, virtual, (clean_features,)), clean.evidence.guess
        ).mean()
        cam_optimizer.zero_grad()
        clean_loss.backward(inputs=list(cam_net.parameters()))
        cam_optimizer.step()
        forward = network.trace(weak.inputs)
        with torch.no_grad():
            weights = weights_of(forward.features, weak)
        optimizer.zero_grad()
        (weights * pixel_losses(forward.logits, weak.pseudo.guess)).mean().backward()
        optimizer.step()

    return step


def our_step(settings: dict[str, Any], size: int, compute: Compute) -> Step:
    plan = Plan(**dict(Config().with_settings(SETTINGS | settings).train))
    return make_method(new_network(plan, size), plan, compute, get_args(Stream)).step


def random_batch(count: int, size: int, device: torch.device, layout: torch.memory_format) -> Batch:
    """Every contender takes its losses at the images' full resolution."""
    images = torch.randint(256, (count, 3, size, size), dtype=torch.uint8).to(device, memory_format=layout)
    truth, pseudo = torch.randint(CLASS_COUNT, (2, count, size, size), device=device)
    guessed = torch.rand(count, size, size, device=device) < 0.5
    certainty, random_numbers = (
        torch.where(guessed, Certainty.GUESSED, Certainty.IMPLIED),
        torch.rand(count, RANDOM_NUMBERS, device=device),
    )
    candidates = guessed.new_ones(count, len(Certainty), CLASS_COUNT)
    evidence = Evidence(truth, torch.zeros_like(certainty), candidates)
    return Batch(Inputs(images), evidence, Evidence(pseudo, certainty, candidates), guessed, random_numbers)


def timed(step: Step, batch: Batch, steps: int, device: torch.device) -> tuple[float, float | None]:
    """Milliseconds a step, and the GiB of GPU memory that it needs beyond the weights."""
    cuda = device.type == "cuda"
    if cuda:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    resting, start = torch.cuda.memory_allocated() if cuda else 0, time.perf_counter()
    for number in range(steps):
        step(number, {"masked": batch, "weak": batch, "unlabeled": batch})
    if cuda:
        torch.cuda.synchronize()
    milliseconds = 1000 * (time.perf_counter() - start) / steps
    return milliseconds, (torch.cuda.max_memory_allocated() - resting) / 2**30 if cuda else None


def main(
    as_json: Annotated[bool, typer.Option("--json")] = False,
    cps: bool = False,
    rounds: int = 3,
    compiled: Annotated[bool | None, typer.Option("--compile/--no-compile", help="Default: on a GPU.")] = None,
) -> None:
    compute = Compute.choose()
    device, on_gpu, every = compute.device, compute.device.type == "cuda", MetaSegConfig().meta_every
    size, count = (512, 16) if on_gpu else (192, 4)
    ours: dict[str, Any] = {"train.compile": on_gpu if compiled is None else compiled}
    if cps:
        config = Plan(**dict(Config().with_settings(SETTINGS | {"train.method": "cps"}).train))
        method = make_method(new_network(config, size), config, Compute(device, torch.float32), get_args(Stream))
        for module in method.modules:
            module.to(memory_format=torch.contiguous_format)
        contenders = {"eager": method.step, "cps": our_step(ours | {"train.method": "cps"}, size, compute)}
    else:
        contenders = {
            "paper": paper_step(Config().with_settings(SETTINGS).train, size, device),
            "exact": our_step(ours | ALGORITHM_1 | {"train.metaseg.meta_every": 1}, size, compute),
            "default": our_step(ours | ALGORITHM_1, size, compute),
            "remedies": our_step(ours, size, compute),
        }
    baseline = next(iter(contenders))
    timings: dict[str, list[tuple[float, float | None]]] = {name: [] for name in contenders}
    for steps in [2] + [every] * rounds:  # the first round warms up; the rest alternate, so that drift hits all alike
        for name, step in contenders.items():
            layout = torch.contiguous_format if name == baseline else torch.channels_last
            timings[name].append(timed(step, random_batch(count, size, device, layout), steps, device))
    medians = {name: statistics.median(ms for ms, _ in results[1:]) for name, results in timings.items()}
    report = {
        "compute": str(compute),
        "size": size,
        "batch": count,
        "meta_every": every,
        **{f"{name}_ms": round(ms, 1) for name, ms in medians.items()},
        **{f"{name}_speedup": round(medians[baseline] / ms, 2) for name, ms in medians.items() if name != baseline},
        **{f"{name}_gib": results[-1][1] for name, results in timings.items() if on_gpu},
    }
    print(json.dumps(report) if as_json else "\n".join(f"{name}: {value}" for name, value in report.items()))


if __name__ == "__main__":
    typer.run(main)
