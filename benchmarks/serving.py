"""Our deployment beside the usual one of the same weights, from JPEG file to full-size mask, on a real Triton.

    python -m benchmarks.serving RUN PHOTOS

The usual one takes a normalised float tensor, and returns float logits at the network's input size. Its client
enlarges the argmax by nearest neighbours, which is the cheapest way and gives blockier outlines than ours.
Its export needs the `benchmarks` extra.
"""

import io
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import typer
from PIL import Image
from torch import Tensor, nn
from tritonclient import grpc

from masksift import Client, imaging
from masksift.imaging import Pixels
from masksift.networks.heads import resized
from masksift.networks.segnet import SegNet
from masksift.serving.triton.server import LOOPBACK, running_triton, triton_process
from masksift.storage.run_folder import RunFolder

SIZES = {"500 x 375": (500, 375), "1920 x 1080": (1920, 1080), "6000 x 4000": (6000, 4000)}
CONCURRENCIES, PHOTOS = (1, 4, 8), 8

Ask = Callable[[bytes], tuple[Pixels, int]]  # the mask, and the bytes of tensors sent and received


class Usual(nn.Module):
    def __init__(self, network: SegNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        return resized(self.network(image * self.network.trunk.std + self.network.trunk.mean), image.shape[2:])


def write_usual_repository(network: SegNet, root: Path) -> None:
    (root / "usual" / "1").mkdir(parents=True)
    size, example = list(network.spec.size), torch.zeros(2, 3, *network.spec.size)
    torch.onnx.export(
        Usual(network).eval(),
        (example,),
        root / "usual/1/model.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        external_data=False,
        verbose=False,
    )
    (root / "usual/config.pbtxt").write_text(
        f"""backend: "onnxruntime" max_batch_size: 8 dynamic_batching {{}}
        input {{ name: "image" data_type: TYPE_FP32 dims: {[3, *size]} }}
        output {{ name: "logits" data_type: TYPE_FP32 dims: {[network.spec.class_count, *size]} }}""",
        "ascii",
    )


@contextmanager
def usual(run: RunFolder) -> Iterator[Ask]:
    network = SegNet.load(run.stage("train"))
    mean, std = network.trunk.mean.numpy(), network.trunk.std.numpy()

    def ask(file: bytes) -> tuple[Pixels, int]:
        image = Image.open(io.BytesIO(file)).convert("RGB")
        small = np.asarray(image.resize(network.spec.size[::-1], Image.Resampling.BILINEAR))
        tensor = np.ascontiguousarray((small.transpose(2, 0, 1) - mean) / std, np.float32)[None]
        inputs = [grpc.InferInput("image", tensor.shape, "FP32").set_data_from_numpy(tensor)]
        logits = client.infer("usual", inputs).as_numpy("logits")
        mask = Image.fromarray(logits[0].argmax(0).astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
        return np.asarray(mask), tensor.nbytes + logits.nbytes

    with tempfile.TemporaryDirectory() as root:
        write_usual_repository(network, Path(root))
        with (
            triton_process(root, [(LOOPBACK, 0)] * 3, "usual") as server,
            grpc.InferenceServerClient(server.grpc_address) as client,
        ):
            yield ask


@contextmanager
def ours(run: RunFolder) -> Iterator[Ask]:
    sizes: dict[bytes, int] = {}

    def ask(file: bytes) -> tuple[Pixels, int]:
        mask = client.predict(file)
        if file not in sizes:  # counted once, in the warm-up
            sizes[file] = len(file) + imaging.to_runs(mask).nbytes
        return mask, sizes[file]

    with running_triton(run.repository) as server, Client(server.grpc_address) as client:
        yield ask


def jpeg(photo: Path, size: tuple[int, int]) -> bytes:
    """With a sensor's noise, without which an enlarged photo would be an unusually small file."""
    pixels = np.asarray(imaging.decode(photo).resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).integers(-4, 5, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


def under_load(
    ask: Callable[[bytes], object], files: list[bytes], concurrency: int, requests: int
) -> tuple[float, float]:
    """Images a second, and the 95th percentile of the latency in milliseconds."""

    def timed(file: bytes) -> float:
        start = time.perf_counter()
        ask(file)
        return time.perf_counter() - start

    start = time.perf_counter()
    with ThreadPoolExecutor(concurrency) as pool:
        latencies = list(pool.map(timed, islice(cycle(files), requests)))
    return requests / (time.perf_counter() - start), 1000 * float(np.quantile(latencies, 0.95))


def main(run: Path, photos: Path, requests: int = 48) -> None:
    with ExitStack() as servers:
        contenders = [servers.enter_context(one(RunFolder(run))) for one in (usual, ours)]
        print("| Image | Concurrency | Images/s, usual | Ours | Ratio | p95 ms, usual | Ours | Ratio |")
        traffic = []
        for name, size in SIZES.items():
            files = [jpeg(photo, size) for photo in sorted(photos.iterdir())[:PHOTOS]]
            theirs, own = ([ask(file) for file in files] for ask in contenders)
            agreement = np.mean([(a == b).mean() for (a, _), (b, _) in zip(theirs, own, strict=True)])
            many, few = (np.mean([count for _, count in answers]) / 1e6 for answers in (theirs, own))
            traffic.append(
                f"{name}: {many:.2f} MB against {few:.3f}, {many / few:.1f}x; masks agree on {agreement:.1%}"
            )
            for concurrency in CONCURRENCIES:
                (slow, late), (fast, early) = (under_load(ask, files, concurrency, requests) for ask in contenders)
                throughput = f"{slow:.1f} | {fast:.1f} | {fast / slow:.2f}"
                print(f"| {name} | {concurrency} | {throughput} | {late:.0f} | {early:.0f} | {early / late:.2f} |")
        print(*traffic, sep="\n")


if __name__ == "__main__":
    typer.run(main)
