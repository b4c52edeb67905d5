"""A student learns a trained network's soft labels and its trunk's features, on views that the teacher never saw."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from masksift.data.evidence import Certainty, Evidence
from masksift.networks.detail import sampled
from masksift.networks.device import Compute
from masksift.networks.heads import resized
from masksift.networks.inputs import Inputs
from masksift.networks.segnet import Pass, SegNet
from masksift.training.augment import recoloured
from masksift.training.batches import Batch, Batches
from masksift.training.losses import on_grid, one_hot, target_loss, total
from masksift.training.methods.method import Logs, Method
from masksift.training.plan import Plan
from masksift.training.streams import Stream

STREAM: Stream = "weak"  # its only one, which holds every kind of image

_DICE_WEIGHT, _FEATURE_WEIGHT = 0.5, 1
_ZOOMS = (0.65, 1.2)  # a view's side, as a share of the tile's


class Distillation(Method):
    trains_detail = True

    def __init__(self, student: SegNet, teacher: SegNet, plan: Plan, compute: Compute) -> None:
        self._teacher = teacher
        self._imitator = nn.Conv2d(student.trunk.channels[-2], teacher.trunk.channels[-1], 1)
        compute.place(self._imitator)
        super().__init__(student, plan, compute, [STREAM], [self._imitator])

    def step(self, step: int, batches: Batches) -> Logs:
        batch = batches[STREAM]
        with torch.no_grad(), self.compute.autocast():
            self._taught = taught = self._teacher.trace(batch.inputs)
        assert batch.inputs.pixels is not None and batch.inputs.features
        pixels, features = batch.inputs.pixels, batch.inputs.features[-1].float()
        targets, features = _targets(taught.logits, batch.evidence), features - features.mean((0, 2, 3), keepdim=True)
        if self.plan.augment.photometric and not batch.keeps_levels:
            pixels = recoloured(pixels, batch.random_numbers, 1)
        if not self.network.spec.has_detail:  # whose crops are placed in the tile as it is
            placement, size = self._placement(batch.random_numbers), self.network.spec.size
            pixels = sampled(
                functional.interpolate(pixels.float(), size, mode="bilinear", antialias=True), placement, size
            )
            targets, features = (sampled(maps, placement, maps.shape[2:]) for maps in (targets, features))
        with self.compute.autocast():
            own = self.network.trace(Inputs(pixels.contiguous(memory_format=torch.channels_last)))
            imitated = self._imitator(own.features[-2]).float()
        losses = {
            "label_loss": target_loss(own.logits, targets, _DICE_WEIGHT),
            "feature_loss": _FEATURE_WEIGHT
            * (1 - torch.cosine_similarity(imitated, resized(features, imitated.shape[2:])).mean()),
        }
        for crop in batch.crops[:1]:
            with self.compute.autocast():
                losses["detail_loss"] = self.crop_loss(STREAM, crop, self.network.refined(own, crop.inputs), step)
        self._own, loss = own, total(losses.values())
        self.updater.update(loss, self.updater.rate(step))
        return {"loss": loss} | losses

    def pass_for_crops(self, batch: Batch) -> Pass:
        return self._own._replace(hidden=self._own.hidden.detach(), logits=self._own.logits.detach())

    def crop_loss(self, stream: Stream, crop: Batch, logits: Tensor, step: int) -> Tensor:
        with torch.no_grad(), self.compute.autocast():
            taught = self._teacher.refined(self._taught, crop.inputs)
        return target_loss(logits, _targets(taught, crop.evidence), _DICE_WEIGHT)

    def _placement(self, random_numbers: Tensor) -> Tensor:
        """What lies beyond the tile is its mirror image, so a view leaves it only if images may be flipped."""
        numbers, augment = random_numbers[:, -6:].float(), self.plan.augment
        reach = (_ZOOMS[0] * (_ZOOMS[1] / _ZOOMS[0]) ** numbers[:, :1]) * 1.15 ** (2 * numbers[:, 1:3] - 1)
        reach = reach if augment.flip else reach.clamp_max(1)
        angle = 2 * math.pi * numbers[:, 3] * bool(augment.flip and augment.turn)
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        shift = (2 * numbers[:, 4:] - 1) * (1 - reach).abs()
        return torch.cat([reach[..., None] * turn, shift[..., None]], 2)


def _targets(teacher_logits: Tensor, evidence: Evidence[Tensor]) -> Tensor:
    """What is certain stands. A guess from a box counts as much as the teacher, and elsewhere only the teacher does."""
    said, certainty = on_grid(teacher_logits, evidence.guess).softmax(1), evidence.certainty[:, None]
    guess = one_hot(evidence.guess, said.shape[1])
    share = 0.5 * (certainty < Certainty.OPEN) * guess.sum(1, keepdim=True)
    return torch.where(certainty == Certainty.CERTAIN, guess, said.lerp(guess, share))
