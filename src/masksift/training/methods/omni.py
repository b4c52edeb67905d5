"""omni, our own method: masks, boxes, strokes and unlabeled images in one run.

CAM-Net, calibrated on the masks, says how far to trust each pseudo-label. What it does not trust, and what has
no label at all, is filled in by a teacher that may name only the classes that the labels allow.
"""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from masksift.config import MetaSegConfig, TrainConfig
from masksift.data.evidence import Certainty, Evidence
from masksift.data.records import IGNORE
from masksift.networks.cam_net import CamNet
from masksift.networks.detail import sampled
from masksift.networks.device import Compute
from masksift.networks.distributed import averaged
from masksift.networks.inputs import Inputs
from masksift.networks.segnet import Pass, SegNet
from masksift.training.augment import dropped, mixed
from masksift.training.batches import Batch, Batches
from masksift.training.losses import (
    RULED_OUT,
    calibration_loss,
    candidates_at,
    known_targets,
    on_grid,
    one_hot,
    overgrowth_loss,
    smoothness_loss,
    target_loss,
    total,
    weight_statistics,
)
from masksift.training.methods.method import Logs, Method
from masksift.training.plan import Plan
from masksift.training.streams import Stream
from masksift.training.updater import descend

_CAM_NET = MetaSegConfig(prototypes=False)
_TEACHER_DECAY = 0.99
_WARM_UP_SHARE = 0.2  # of the steps. Until then the teacher knows too little to label whole images or to doubt boxes
_HEAD_DISTANCES, _DETAIL_DISTANCES = (1, 2), (1, 3, 5)
_ALIKE = 0.07  # a difference in level, as a share of the range


class Omni(Method):
    needs_masks, works_on_masks_alone, uses_strokes, trains_detail = False, True, True, True

    def __init__(self, network: SegNet, plan: Plan, compute: Compute, available: Collection[Stream]) -> None:
        super().__init__(network, plan, compute, available)
        self._config = plan.omni
        self._teacher = self.cam_net = None
        if plan.omni.teacher and set(available) != {"masked"}:
            self._teacher = copy.deepcopy(network, {id(network.trunk): network.trunk} if network.frozen else None)
            self._teacher.learning_part.requires_grad_(False).eval()
            self.modules.append(self._teacher)
        if (
            plan.omni.calibration
            and plan.has_pseudo_labels
            and "masked" in available
            and {"weak", "sparse"} & set(available)
        ):
            self.cam_net = CamNet(network.trunk.channels, network.spec.class_count, _CAM_NET)
            compute.place(self.cam_net)
            self.modules.append(self.cam_net)
            self.optimizers.append(torch.optim.Adam(self.cam_net.parameters(), _CAM_NET.rate, fused=True))

    @classmethod
    def uses_unlabeled(cls, config: TrainConfig) -> bool:
        return config.omni.teacher

    @property
    def class_balance(self) -> float:
        return self._config.class_balance

    def streams(self, step: int) -> Sequence[Stream]:
        return [stream for stream in self.available if stream != "unlabeled" or self._ramp(step)]

    def step(self, step: int, batches: Batches) -> Logs:
        logs: Logs = {}
        losses: Logs = {}
        if masked := batches.get("masked"):
            features = self._features(masked.inputs)
            if self.cam_net:
                logs["calibration_loss"] = calibration_loss(self._trust_logits(self.cam_net, features, masked), masked)
                descend(self.optimizers[-1:], logs["calibration_loss"])
            losses["masked_loss"] = total(
                masked.weight * target_loss(logits, known_targets(logits, part.evidence), self._config.dice_weight)
                for part, logits in self._levels(masked, features)
            )
        if weak := batches.get("weak"):
            features = self._features(weak.inputs)
            trust = self._trust(features, weak)
            logs |= weight_statistics(trust, weak.guessed)
            losses["weak_loss"] = weak.weight * total(
                target_loss(logits, targets, self._config.dice_weight)
                for (_, logits), targets in zip(
                    self._levels(weak, features), self._targets(weak, trust, step), strict=True
                )
            )
        if sparse := batches.get("sparse"):
            features = self._features(sparse.inputs)
            loss = total(self._stroke_loss(*level, step) for level in self._levels(sparse, features))
            if self.cam_net or self._ramp(step):
                (targets,) = self._targets(replace(sparse, crops=()), self._trust(features, sparse), step)
                loss = loss + self._distorted_loss(sparse, targets)
            losses["sparse_loss"] = sparse.weight * loss
        if (unlabeled := batches.get("unlabeled")) and self._teacher:
            losses["unlabeled_loss"] = self._ramp(step) * self._unlabeled_loss(self._teacher, unlabeled)
        loss = total(losses.values())
        self.updater.update(loss, self.updater.rate(step))
        if self._teacher:
            self._follow(self._teacher, max(1 - _TEACHER_DECAY, 4 / (step + 4)))
        return {"loss": loss} | losses | logs

    def _ramp(self, step: int) -> float:
        return self.plan.ramp(step, _WARM_UP_SHARE)

    def _features(self, inputs: Inputs) -> list[Tensor]:
        with self.compute.autocast():
            return self.network.features(inputs)

    def _pass(self, batch: Batch, features: list[Tensor]) -> Pass:
        with self.compute.autocast():
            kept = dropped(features, batch.random_numbers, self._config.channel_dropout)
            return self.network.trace_from(batch.inputs, kept)

    def _levels(self, batch: Batch, features: list[Tensor]) -> list[tuple[Batch, Tensor]]:
        return self._with_detail(self.network, self._pass(batch, features), batch)

    def _with_detail(self, network: SegNet, coarse: Pass, batch: Batch) -> list[tuple[Batch, Tensor]]:
        """The batch with the head's logits and, if there is a detail branch, its crops with theirs."""
        levels = [(batch, on_grid(coarse.logits, batch.pseudo.guess))]
        for crops in batch.crops[:1]:
            with self.compute.autocast():
                levels.append((crops, network.refined(coarse, crops.inputs).float()))
        return levels

    def _trust_logits(self, cam_net: CamNet, features: list[Tensor], batch: Batch) -> Tensor:
        with self.compute.autocast():
            return cam_net(features, batch.pseudo.guess)

    @torch.no_grad()
    def _trust(self, features: list[Tensor], batch: Batch) -> Tensor:
        if not self.cam_net:
            return torch.ones_like(batch.pseudo.guess, dtype=torch.float32)
        return torch.where(batch.guessed, self._trust_logits(self.cam_net, features, batch).sigmoid(), 1)

    @torch.no_grad()
    def _teacher_pass(self, teacher: SegNet, batch: Batch) -> Pass:
        with self.compute.autocast():
            return teacher.trace(batch.inputs)

    @torch.no_grad()
    def _targets(self, batch: Batch, trust: Tensor, step: int) -> list[Tensor]:
        """For each level."""
        parts, trusts, ramp = [batch], [trust[:, None]], self._ramp(step)
        for crops in batch.crops[:1]:
            assert crops.inputs.placement is not None
            under = sampled(trusts[0], crops.inputs.placement, crops.pseudo.guess.shape[1:])
            parts, trusts = [batch, crops], [trusts[0], torch.where(crops.guessed[:, None], under, 1)]
        if not self._teacher:
            classes = self.network.spec.class_count
            return [own * one_hot(part.evidence.guess, classes) for part, own in zip(parts, trusts, strict=True)]
        levels = self._with_detail(self._teacher, self._teacher_pass(self._teacher, batch), batch)
        # Where there is no guess, only the head learns from the teacher. The branch would just repeat its own errors.
        return [
            soft_targets(part.evidence, own, logits, self._config.doubt if ramp else 0)
            * torch.where(part.evidence.guess == IGNORE, ramp * (part is batch), 1)[:, None]
            for (part, logits), own in zip(levels, trusts, strict=True)
        ]

    def _stroke_loss(self, part: Batch, logits: Tensor, step: int) -> Tensor:
        """However few pixels the strokes mark, they count as much as a mask's."""
        marked = (part.evidence.certainty == Certainty.CERTAIN)[:, None]
        guesses = one_hot(part.evidence.guess, logits.shape[1])
        strokes = guesses * marked
        (share,) = averaged([strokes.sum(1).mean()])
        loss = target_loss(logits, strokes, self._config.dice_weight, share.clamp_min(1e-6))
        if "masked" not in self.available:  # a guessed background may then be all that there is of it
            loss = loss + target_loss(logits, guesses * ~marked, self._config.dice_weight)
        if self.plan.has_close_strokes:
            loss = loss + overgrowth_loss(logits, strokes, ~marked)
        assert part.inputs.pixels is not None
        distances = _HEAD_DISTANCES if part.inputs.placement is None else _DETAIL_DISTANCES
        weight = self._config.smoothness * max(0.1, self._ramp(step))
        return loss + weight * smoothness_loss(logits, part.inputs.pixels, distances, _ALIKE)

    def crop_loss(self, stream: Stream, crop: Batch, logits: Tensor, step: int) -> Tensor:
        if stream == "sparse":
            return self._stroke_loss(crop, logits.float(), step)
        return super().crop_loss(stream, crop, logits, step)

    def _unlabeled_loss(self, teacher: SegNet, batch: Batch) -> Tensor:
        said = on_grid(self._teacher_pass(teacher, batch).logits, batch.pseudo.guess).softmax(1)
        return self.plan.unlabeled_weight * self._distorted_loss(
            batch, said * (batch.evidence.certainty != Certainty.CERTAIN)[:, None]
        )

    def _distorted_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        """The targets are those of the plain images, and the head has to match them on distorted, mixed ones."""
        features = self._features(batch.recoloured(2).map(lambda level: mixed(level, batch.mix)))
        logits = self._pass(batch, features).logits
        return target_loss(logits, mixed(targets, batch.mix), self._config.dice_weight)

    @torch.no_grad()
    def _follow(self, teacher: SegNet, share: float) -> None:
        old, new = (
            [tensor for tensor in network.learning_part.state_dict().values() if tensor.is_floating_point()]
            for network in (teacher, self.network)
        )
        torch._foreach_lerp_(old, new, share)


def soft_targets(evidence: Evidence[Tensor], trust: Tensor, teacher_logits: Tensor, doubt: float) -> Tensor:
    """Each guess as far as it is trusted, and for the rest the teacher's choice among the other candidates."""
    guess, certainty = one_hot(evidence.guess, teacher_logits.shape[1]), evidence.certainty[:, None]
    candidates = candidates_at(evidence)
    # Where objects may have no label, that they are background is no evidence at all.
    guess = guess * ~((certainty >= Certainty.OPEN) & (guess * candidates).any(1, keepdim=True))
    others = candidates & (guess == 0)
    second_choice = teacher_logits.masked_fill(~others, RULED_OUT).softmax(1) * others
    kept = trust * guess
    targets = kept + (1 - kept.sum(1, keepdim=True)) * second_choice
    # A teacher that is sure of a class which is no candidate has found a missing label, or one of the wrong class.
    agreement = (teacher_logits.softmax(1) * candidates).sum(1, keepdim=True)
    return targets * ((agreement >= doubt) | (certainty == Certainty.CERTAIN) | (certainty == Certainty.RESTRICTED))
