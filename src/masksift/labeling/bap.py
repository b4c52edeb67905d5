"""Background-aware pooling: within a box, what is unlike the image's background is the object."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn import functional

from masksift.data.dataset import Dataset
from masksift.data.records import Box, Sample
from masksift.imaging import Pixels, Size
from masksift.labeling.labeler import Job, rectangles
from masksift.networks.features import FeatureCache

_REVISION = 1  # raise when the same boxes get other cut-outs
_GRID = 4  # the background is averaged in each cell of a grid this many cells wide


class BapLabeler:
    name = "bap"

    def __init__(self, features: FeatureCache) -> None:
        self._features = features
        self.settings: Any = [_REVISION, features.settings, _GRID]

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
        self._features.fill(dataset, [job.sample for job in jobs])
        return (self._cut_out(*job) for job in jobs)

    def _cut_out(self, sample: Sample, boxes: Sequence[Box]) -> list[Pixels]:
        features = functional.normalize(self._features.read(sample)[-1].float(), dim=-1)
        height, width = features.shape[:2]
        covers = torch.from_numpy(np.stack([_cover(box, sample.size, (height, width)) for box in boxes]))
        outside = (covers.amax(0) < 0.1).float()
        pooled = functional.adaptive_avg_pool2d((features * outside[..., None]).permute(2, 0, 1), _GRID).flatten(1).T
        prototypes = functional.normalize(pooled[pooled.any(1)], dim=-1)
        if not len(prototypes):  # the boxes cover everything
            return rectangles(boxes)
        like_background = (features @ prototypes.T).amax(-1).clamp_min(0)
        cut_outs = []
        for box, cover in zip(boxes, covers, strict=True):
            # The object's prototype pools the box, giving least weight to what resembles the background.
            weights = cover * (1 - like_background) ** 2
            prototype = functional.normalize((features * weights[..., None]).sum((0, 1)), dim=0)
            margin = cv2.resize((features @ prototype - like_background).numpy(), sample.size[::-1])
            cut_outs.append((margin[box.window] > 0).view(np.uint8))
        return cut_outs


def _cover(box: Box, size: Size, grid: Size) -> Any:
    """The share of each feature cell that the box covers."""
    spans = []
    for start, stop, pixels, cells in ((box.y0, box.y1, size[0], grid[0]), (box.x0, box.x1, size[1], grid[1])):
        edges = np.arange(cells + 1, dtype=np.float32)
        spans.append(np.diff(edges.clip(start * cells / pixels, stop * cells / pixels)))
    return np.outer(*spans)
