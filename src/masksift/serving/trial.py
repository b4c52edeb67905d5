"""One request to a freshly started Triton, to see that a deployment answers."""

from pathlib import Path

from masksift import imaging
from masksift.data.dataset import Dataset, image_file
from masksift.data.pictures import overlay
from masksift.inference.predictor import naming_faults
from masksift.runtime.progress import say
from masksift.serving.client import Client
from masksift.serving.triton.server import running_triton
from masksift.storage.run_folder import RunFolder


def overlay_from_triton(run: RunFolder, image: Path | None) -> Path:
    if image is None:
        dataset = Dataset.load(run.stage("ingest"))
        image = dataset.path((dataset.validation or dataset.samples)[0].image)
    with naming_faults(image):
        picture = imaging.decode(encoded := image_file(image))
    with running_triton(run.repository) as server, Client(server.grpc_address) as client:
        answer, version = client.segment(encoded), client.card()["version"]
    say(f"Triton's version {version} segmented {image.name} over gRPC.")
    overlay(picture, answer.mask, answer.classes).save(file := run.root / "overlay.png")
    return file
