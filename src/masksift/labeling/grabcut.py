"""GrabCut on a small crop around each box."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from PIL import Image

from masksift.data.dataset import Dataset
from masksift.data.records import Box
from masksift.imaging import Pixels
from masksift.labeling.labeler import Job
from masksift.runtime.parallel import parallel_map

_REVISION = 1  # raise when the same boxes get other cut-outs
_LONGEST_SIDE = 128
_MARGIN = 0.15  # of the box's size, on each side, as a sample of the background
_ITERATIONS = 3
_LEAST_FILL = 0.1


class GrabCutLabeler:
    name = "grabcut"
    settings = (_REVISION, _LONGEST_SIDE, _MARGIN, _ITERATIONS, _LEAST_FILL)

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
        def grab_all(job: Job) -> list[Pixels]:
            image = dataset.image(job.sample)
            return [_grab(image, box) for box in job.boxes]

        return parallel_map(grab_all, jobs)


def _grab(image: Image.Image, box: Box) -> Pixels:
    """Where GrabCut has too little to go on, or finds next to nothing, the whole box stands."""
    height, width = box.size
    x_margin, y_margin = round(_MARGIN * width) + 2, round(_MARGIN * height) + 2
    left, top = max(box.x0 - x_margin, 0), max(box.y0 - y_margin, 0)
    crop = image.crop((left, top, min(box.x1 + x_margin, image.width), min(box.y1 + y_margin, image.height)))
    scale = min(1, _LONGEST_SIDE / max(crop.size))
    small = np.array(crop.resize([max(1, round(side * scale)) for side in crop.size], Image.Resampling.BILINEAR))
    x0, y0, x1, y1 = (round(edge * scale) for edge in (box.x0 - left, box.y0 - top, box.x1 - left, box.y1 - top))
    state = np.full(small.shape[:2], cv2.GC_BGD, np.uint8)
    state[y0:y1, x0:x1] = cv2.GC_PR_FGD
    whole = np.ones((height, width), np.uint8)
    if not 16 <= np.count_nonzero(state) <= state.size - 16:
        return whole
    cv2.setRNGSeed(0)  # its colour models start from k-means
    cv2.grabCut(small, state, None, np.zeros((1, 65)), np.zeros((1, 65)), _ITERATIONS, cv2.GC_INIT_WITH_MASK)
    found = (state[y0:y1, x0:x1] == cv2.GC_PR_FGD).astype(np.float32)
    return (cv2.resize(found, (width, height)) > 0.5).view(np.uint8) if found.mean() >= _LEAST_FILL else whole
