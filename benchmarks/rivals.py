"""What a user would train instead, on the same masks, for a given time.

python -m benchmarks.rivals unet DATA SET --seconds S
python -m benchmarks.rivals nnunet DATA SET --seconds S --work FOLDER     (needs nnunetv2)

Both count seconds of processor time while training, as `benchmarks.experiment` does.
"""

import json
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from PIL import Image

from benchmarks.experiment import data_settings, prepared
from masksift.config import Config
from masksift.data.dataset import Dataset
from masksift.data.fingerprint import symmetry_of
from masksift.data.poses import Freedom, Pose
from masksift.data.records import Sample
from masksift.evaluation.metrics import confusion_of, scores_of
from masksift.imaging import Pixels, full_size_mask
from masksift.training.losses import one_hot, target_loss

_BATCH, _RATE = 8, 1e-3

app = typer.Typer()


def _dataset(data: Path, name: str) -> Dataset:
    config = Config().with_settings(data_settings(data, name) | {"train.method": "supervised"})
    with tempfile.TemporaryDirectory() as work:
        return prepared(config, lambda dataset: dataset, "", Path(work))[0]


def _pixels(dataset: Dataset, sample: Sample) -> Pixels:
    return np.ascontiguousarray(dataset.bands(sample).values)


def _report(dataset: Dataset, predict: Callable[[Sample], Pixels], steps: int) -> None:
    count = len(dataset.classes)
    confusions = [confusion_of(dataset.true_mask(one), predict(one), count) for one in dataset.validation]
    scores = scores_of(np.sum(confusions, 0), dataset.classes)
    print(json.dumps({"steps": steps, "miou": scores.miou, "class_iou": scores.class_iou}))


def _progress(seconds: float) -> Iterable[float]:
    """From 0 to 1, so that a schedule ends when the time does."""
    start = time.process_time()
    while (share := (time.process_time() - start) / seconds) < 1:
        yield share


@app.command()
def unet(data: Path, name: str, seconds: float = 600, crop: int = 128, side: int = 0) -> None:
    """The U-Net of segmentation-models-pytorch on an ImageNet ResNet-18, with our crops and loss.

    `side` reduces each image's shorter side to that, so that a crop shows a large object whole.
    """
    import segmentation_models_pytorch as smp

    def reduced(image: Pixels, interpolation: int = cv2.INTER_AREA) -> Pixels:
        scale = side / min(image.shape[:2])
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation) if side else image

    torch.manual_seed(0)
    dataset, random, steps = _dataset(data, name), np.random.default_rng(0), 0
    pairs = [
        (reduced(_pixels(dataset, one)), np.dstack([reduced(dataset.true_mask(one), cv2.INTER_NEAREST_EXACT)] * 4))
        for one in dataset.training("mask")
    ]
    bands, freedom = pairs[0][0].shape[2], Freedom(*symmetry_of(dataset), 0.15)
    network = smp.Unet("tu-resnet18", in_channels=bands, classes=len(dataset.classes))
    optimizer = torch.optim.AdamW(network.to(memory_format=torch.channels_last).parameters(), fused=True)

    def logits(images: list[Pixels]) -> torch.Tensor:
        return network((torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) - 116.0) / 58)

    def view(image: Pixels, planes: Pixels) -> tuple[Pixels, Pixels]:
        labels, centre = planes[::4, ::4, 0], None
        if random.random() < 0.5:
            centre = random.choice(np.argwhere(labels == random.choice(np.unique(labels)))) / labels.shape
        pose = Pose.drawn(random, freedom, bands, (crop / len(image), crop / image.shape[1]), centre)
        return pose.pixels(image, (crop, crop)), pose.planes(planes, (crop, crop))[..., 0]

    for steps, share in enumerate(_progress(seconds), 1):  # noqa: B007 - it is reported below
        images, labels = zip(*(view(*pairs[n]) for n in random.integers(len(pairs), size=_BATCH)), strict=True)
        optimizer.param_groups[0]["lr"] = _RATE * min(1, 0.05 + 20 * share) * (1 + math.cos(math.pi * share)) / 2
        optimizer.zero_grad()
        target_loss(
            logits(list(images)), one_hot(torch.from_numpy(np.stack(labels)), len(dataset.classes)), 0.5
        ).backward()
        optimizer.step()

    @torch.inference_mode()
    def predict(sample: Sample) -> Pixels:
        height, width = (image := reduced(_pixels(dataset, sample))).shape[:2]
        padded = cv2.copyMakeBorder(image, 0, -height % 32, 0, -width % 32, cv2.BORDER_REFLECT)
        return full_size_mask(logits([padded])[0, :, :height, :width].numpy(), *sample.size)

    network.eval()
    _report(dataset, predict, steps)


@app.command()
def nnunet(data: Path, name: str, work: Path = Path("nnunet"), seconds: float = 600) -> None:
    """nnU-Net's own 2D plan, augmentation and loss. Only its schedule is fitted to the time."""
    os.environ |= {f"nnUNet_{part}": str(work / part) for part in ("raw", "preprocessed", "results")}
    os.environ |= {"nnUNet_n_proc_DA": "0", "nnUNet_compile": "false"}
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    dataset, raw, steps = _dataset(data, name), work / "raw/Dataset001_set", 0
    masked = dataset.training("mask")
    for folder in ("imagesTr", "labelsTr"):
        (raw / folder).mkdir(parents=True)
    for number, sample in enumerate(masked):
        Image.fromarray(dataset.true_mask(sample)).save(raw / f"labelsTr/case{number}.png")
        for band, plane in enumerate(planes := _pixels(dataset, sample).transpose(2, 0, 1)):
            Image.fromarray(plane).save(raw / f"imagesTr/case{number}_{band:04}.png")
    description = {
        "channel_names": {str(band): f"band{band}" for band in range(len(planes))},
        "labels": {label: value for value, label in enumerate(dataset.classes)},
        "numTraining": len(masked),
        "file_ending": ".png",
    }
    (raw / "dataset.json").write_text(json.dumps(description), "ascii")
    planning.extract_fingerprints([1], num_processes=1)
    planning.plan_experiments([1])
    planning.preprocess([1], configurations=["2d"], num_processes=[1])
    trainer = get_trainer_from_args("1", "2d", "all", device=(cpu := torch.device("cpu")))
    trainer.on_train_start()
    trainer.network.train()
    for steps, share in enumerate(_progress(seconds), 1):  # noqa: B007 - it is reported below
        trainer.lr_scheduler.step(int(share * trainer.num_epochs))
        trainer.train_step(next(trainer.dataloader_train))
    trainer.set_deep_supervision_enabled(False)
    predictor = nnUNetPredictor(use_mirroring=False, perform_everything_on_device=False, device=cpu, allow_tqdm=False)
    plans = trainer.plans_manager, trainer.configuration_manager
    predictor.manual_initialization(
        trainer.network, *plans, [trainer.network.state_dict()], description, "nnUNetTrainer", None
    )

    def predict(sample: Sample) -> Pixels:
        image = _pixels(dataset, sample).transpose(2, 0, 1)[:, None].astype(np.float32)
        return predictor.predict_single_npy_array(image, {"spacing": (999, 1, 1)})[0].astype(np.uint8)

    _report(dataset, predict, steps)


if __name__ == "__main__":
    app()
