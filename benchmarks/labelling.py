"""Our SAM labeler beside stock SAM 2.1: at 1024 px, through its own processor, one image at a time.

    python -m benchmarks.labelling DATA

Both cut out the boxes of masked training images, and are scored on those masks. Loading the weights is not timed.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from transformers import Sam2Model, Sam2Processor

from benchmarks.experiment import data_settings
from masksift import check
from masksift.config import PseudoLabelConfig
from masksift.data.dataset import Dataset
from masksift.imaging import Pixels
from masksift.labeling.labeler import Job, prompts, quality_of
from masksift.labeling.sam import SamLabeler
from masksift.networks.device import Compute


class Stock:
    """In the same precision as ours. In float32, as it comes, it is slower still."""

    def __init__(self, weights: str) -> None:
        self._compute, self._processor = Compute.choose(), Sam2Processor.from_pretrained(weights)
        self._model = Sam2Model.from_pretrained(weights).eval().to(self._compute.device)

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
        for sample, boxes in jobs:
            edges = [[list(box.edges) for box in boxes]]
            inputs = self._processor(dataset.image(sample), input_boxes=edges, return_tensors="pt")
            with torch.inference_mode(), self._compute.autocast():
                logits = self._model(**inputs.to(self._compute.device), multimask_output=False).pred_masks
            (masks,) = self._processor.post_process_masks(logits.float().cpu(), [sample.size])
            yield [mask[0].numpy()[box.window].view(np.uint8) for mask, box in zip(masks, boxes, strict=True)]


def main(data: Path, images: int = 100) -> None:
    config = PseudoLabelConfig()
    labelers: dict[str, Stock | SamLabeler] = {
        "stock": Stock(config.sam_weights),
        "ours": SamLabeler(config.sam_weights, config.sam_size, Compute.choose()),
    }
    for name in ("voc2007", "kvasir"):
        dataset = check(settings=data_settings(data, name)).dataset
        jobs = [Job(sample, prompts(dataset, sample)) for sample in dataset.training("mask")[:images]]
        for title, labeler in labelers.items():
            list(labeler.cut_outs(dataset, jobs[:2]))
            start = time.perf_counter()
            cut_outs = list(labeler.cut_outs(dataset, jobs))
            seconds, miou = (time.perf_counter() - start) / len(jobs), quality_of(dataset, jobs, cut_outs)
            print(f"{name}, {len(jobs)} images, {title}: {seconds:.3f} s each, {miou:.1f} mIoU")


if __name__ == "__main__":
    typer.run(main)
