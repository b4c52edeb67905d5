"""SAM on a share of the boxed images. A box head learns from those, and asks SAM again only where it is unsure.

The head reads the trunk's features that training needs anyway, so the other images cost next to nothing.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor
from torch.nn import functional

from masksift.data.dataset import Dataset
from masksift.imaging import Pixels
from masksift.labeling.labeler import BoxLabeler, Job, cached_cut_outs, quality_of, rectangles
from masksift.networks.box_head import CELLS, MARGIN, BoxHead
from masksift.networks.features import FeatureCache
from masksift.networks.segnet import weights_of
from masksift.runtime.parallel import chunks, parallel_map
from masksift.runtime.progress import track
from masksift.storage.cache import cache_folder, read_sealed, write_sealed

_REVISION = 1  # raise when the same boxes get other cut-outs
_TAUGHT_FACTOR = 4  # times the root of the number of boxed images
_MOST_BOXES = 8  # of an image that it learns from
_BATCH, _RATE = 16, 4e-3
_STEPS_FACTOR = 50  # times the root of the number of boxes that it learns from
_STANDARDS = (0.72, 0.8, 0.85, 0.9)  # the IoU that the head must expect of itself, or else ask SAM
# Of SAM's lead over rectangles, on the masks. Finer outlines are lost on a network that reads the same features.
_KEPT_LEAD = 0.5
_SIDE = 2 * CELLS
_RIM = round(_SIDE * MARGIN / (1 + 2 * MARGIN))
_CHUNK = 256  # images between two calls of SAM


def taught_images(boxed: int) -> int:
    """In steps, so that a few more images leave the head and its cached cut-outs as they are."""
    return 10 * max(1, round(_TAUGHT_FACTOR * 2 ** (round(math.log2(boxed)) / 2) / 10))


class SamHeadLabeler:
    name = "sam-head"

    def __init__(self, dataset: Dataset, sam: BoxLabeler, features: FeatureCache, trial: Sequence[Job]) -> None:
        """`trial` holds masked images, which show how often SAM has to be asked."""
        # The last by digest are a random draw, apart from the trial's first. One that gets a mask stays in the draw.
        boxed = [sample for sample in dataset.training("boxes", "mixed", "mask") if sample.boxes]
        self._taught = [Job(sample, sample.boxes) for sample in boxed[-taught_images(len(boxed)) :]]
        self._seen = {job.sample.digest for job in self._taught}
        self._dataset, self._sam, self._features = dataset, sam, features
        lessons = [(sample.digest, [box.edges for box in boxes]) for sample, boxes in self._taught]
        self._lessons = [_REVISION, sam.settings, features.settings, lessons]
        self._standard = self._lowest_safe_standard(trial)
        self.settings = [self._lessons, self._standard]

    def _lowest_safe_standard(self, trial: Sequence[Job]) -> float:
        if not (jobs := [job for job in trial if job.boxes and job.sample.digest not in self._seen]):
            return _STANDARDS[-1]
        self._features.fill(self._dataset, [job.sample for job in jobs])
        assert self._head  # trained here, and not by each thread
        guesses, sams = list(parallel_map(self._guess, jobs)), list(cached_cut_outs(self._sam, self._dataset, jobs))
        plain = quality_of(self._dataset, jobs, (rectangles(job.boxes) for job in jobs))
        least = plain + _KEPT_LEAD * (quality_of(self._dataset, jobs, sams) - plain)
        for standard in _STANDARDS:
            mixed = (own if expected >= standard else sam for (own, expected), sam in zip(guesses, sams, strict=True))
            if quality_of(self._dataset, jobs, mixed) >= least:
                return standard
        return math.inf

    def cut_outs(self, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[list[Pixels]]:
        self._features.fill(dataset, [job.sample for job in jobs])
        assert self._head
        for chunk in chunks(jobs, _CHUNK):
            guesses = zip(chunk, parallel_map(self._guess, chunk), strict=True)
            sure = [
                own if iou >= self._standard and job.sample.digest not in self._seen else None
                for job, (own, iou) in guesses
            ]
            answers = cached_cut_outs(
                self._sam, dataset, [job for job, own in zip(chunk, sure, strict=True) if not own]
            )
            yield from (own or next(answers) for own in sure)

    @torch.inference_mode()
    def _guess(self, job: Job) -> tuple[list[Pixels], float]:
        """The cut-outs, and the IoU that their own probabilities promise."""
        logits = self._head(*self._inputs(self._head, job))[:, _RIM:-_RIM, _RIM:-_RIM]
        odds, weights = logits.sigmoid(), torch.tensor([box.area for box in job.boxes]).sqrt()[:, None, None]
        shared, joint = (odds * (odds > 0.5) * weights).sum(), (torch.maximum(odds, odds > 0.5) * weights).sum()
        planes = zip(job.boxes, logits.numpy(), strict=True)
        return [(cv2.resize(plane, box.size[::-1]) > 0).view(np.uint8) for box, plane in planes], float(shared / joint)

    def _inputs(self, head: BoxHead, job: Job) -> tuple[Tensor, Tensor]:
        sample, image = job.sample, np.asarray(self._dataset.image(job.sample))
        corners = np.array([box.edges for box in job.boxes]).reshape(-1, 2, 2)
        centres, reaches = corners.mean(1), (corners[:, 1] - corners[:, 0]) * (0.5 + MARGIN)
        size = np.array(sample.size[::-1])
        placements = np.dstack([2 * (reaches / size)[:, :, None] * np.eye(2), 2 * centres / size - 1])
        crops = np.stack([_crop(image, centre, reach) for centre, reach in zip(centres, reaches, strict=True)])
        pixels = torch.from_numpy(crops).permute(0, 3, 1, 2).float()
        features = head.under(torch.cat(self._features.read(sample), -1), torch.from_numpy(placements))
        return features, (pixels - pixels.mean((2, 3), keepdim=True)) / 40

    @cached_property
    def _head(self) -> BoxHead:
        self._features.fill(self._dataset, samples := [job.sample for job in self._taught])
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            head = BoxHead(sum(level.shape[-1] for level in self._features.read(samples[0])))
            if weights := read_sealed(file := cache_folder(self.name, self._lessons) / "head.safetensors"):
                head.load_state_dict(load(weights))
            else:
                self._teach(head)
                write_sealed(file, weights_of(head))
        return head

    def _teach(self, head: BoxHead) -> None:
        patches = (torch.cat(self._features.read(job.sample), -1).flatten(0, 1)[::11] for job in self._taught[:200])
        head.fit_basis(torch.cat(list(patches)))
        lessons = []
        for job, cut_outs in zip(self._taught, cached_cut_outs(self._sam, self._dataset, self._taught), strict=True):
            shares = np.stack(
                [
                    cv2.resize(_with_margin(one), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
                    for one in cut_outs[:_MOST_BOXES]
                ]
            )
            lessons.append(
                (*self._inputs(head, Job(job.sample, job.boxes[:_MOST_BOXES])), torch.from_numpy(shares) / 255)
            )
        examples = [torch.cat(part) for part in zip(*lessons, strict=True)]
        optimizer = torch.optim.AdamW(
            head.to(memory_format=torch.channels_last).parameters(), weight_decay=0.05, fused=True
        )
        steps = round(_STEPS_FACTOR * len(examples[0]) ** 0.5)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.1)
        for step in track(range(steps), "Learning from SAM", steps):
            rows = torch.randint(len(examples[0]), (_BATCH,))
            features, pixels, targets = (_turned(part[rows], step) for part in examples)
            logits = head(functional.dropout2d(features, 0.2).contiguous(memory_format=torch.channels_last), pixels)
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, targets).backward()
            optimizer.step()
            schedule.step()


def _turned(maps: Tensor, step: int) -> Tensor:
    maps = maps.flip([axis for axis, bit in ((-1, 1), (-2, 2)) if step & bit])
    return maps.transpose(-1, -2) if step & 4 else maps


def _crop(image: Pixels, centre: np.ndarray, reach: np.ndarray) -> Pixels:
    to_image = np.column_stack([np.diag(reach / _SIDE), centre - reach + reach / _SIDE / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    doubled = cv2.warpAffine(image, to_image, (2 * _SIDE,) * 2, flags=flags, borderMode=cv2.BORDER_REFLECT)
    return cv2.resize(doubled, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)


def _with_margin(cut_out: Pixels) -> Pixels:
    """At twice the head's resolution."""
    return np.pad(cv2.resize(np.ascontiguousarray(cut_out) * np.uint8(255), (2 * _SIDE - 4 * _RIM,) * 2), 2 * _RIM)
