"""omni, our own method: masks, boxes and unlabeled images in one run.

CAM-Net, calibrated on the masks, says how far to trust each pseudo-label. What it does not trust, and what has
no label at all, is filled in by a teacher that may name only the classes that the boxes allow.
"""

import copy
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from masksift.config import MetaSegConfig, TrainConfig
from masksift.data.evidence import Certainty, Evidence
from masksift.networks.cam_net import CamNet
from masksift.networks.device import Compute
from masksift.networks.inputs import Inputs
from masksift.networks.segnet import SegNet
from masksift.training.augment import dropped, mixed
from masksift.training.batches import Batch, Batches
from masksift.training.losses import calibration_loss, on_grid, one_hot, target_loss, weight_statistics
from masksift.training.methods.method import Logs, Method
from masksift.training.plan import Plan
from masksift.training.streams import Stream
from masksift.training.updater import descend

_CAM_NET = MetaSegConfig(prototypes=False)
_TEACHER_DECAY = 0.99
_WARM_UP_SHARE = 0.2  # of the steps. Until then the teacher knows too little to label whole images or to doubt boxes
_UNLABELED_DROPOUT = 0.5
_RULED_OUT = -1e4


class Omni(Method):
    needs_masks, works_on_masks_alone = False, True

    def __init__(self, network: SegNet, plan: Plan, compute: Compute, available: Collection[Stream]) -> None:
        super().__init__(network, plan, compute, available)
        self._config = plan.omni
        self._teacher = self.cam_net = None
        if plan.omni.teacher and set(available) != {"masked"}:
            self._teacher = copy.deepcopy(network, {id(network.trunk): network.trunk} if network.frozen else None)
            self._teacher.learning_part.requires_grad_(False).eval()
            self.modules.append(self._teacher)
        if plan.omni.calibration and {"masked", "weak"} <= set(available):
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
            targets = one_hot(masked.evidence.guess, self.network.spec.class_count)
            losses["masked_loss"] = self._loss(features, targets, masked, self._config.channel_dropout)
        if weak := batches.get("weak"):
            features = self._features(weak.inputs)
            trust = self._trust(features, weak)
            logs |= weight_statistics(trust, weak.guessed)
            targets = self._weak_targets(weak, trust, doubt=self._config.doubt if self._ramp(step) else 0)
            losses["weak_loss"] = self._loss(features, targets, weak, self._config.channel_dropout)
        if (unlabeled := batches.get("unlabeled")) and self._teacher:
            losses["unlabeled_loss"] = self._ramp(step) * self._unlabeled_loss(self._teacher, unlabeled)
        loss = torch.stack(list(losses.values())).sum()
        self.updater.update(loss, self.updater.rate(step))
        if self._teacher:
            self._follow(self._teacher, max(1 - _TEACHER_DECAY, 4 / (step + 4)))
        return {"loss": loss} | losses | logs

    def _ramp(self, step: int) -> float:
        return self.plan.ramp(step, _WARM_UP_SHARE)

    def _features(self, inputs: Inputs) -> list[Tensor]:
        with self.compute.autocast():
            return self.network.features(inputs)

    def _loss(self, features: list[Tensor], targets: Tensor, batch: Batch, dropout: float) -> Tensor:
        with self.compute.autocast():
            logits = self.network.head(dropped(features, batch.random_numbers, dropout))
        return batch.weight * target_loss(logits, targets, self._config.dice_weight)

    def _trust_logits(self, cam_net: CamNet, features: list[Tensor], batch: Batch) -> Tensor:
        with self.compute.autocast():
            return cam_net(features, batch.pseudo.guess)

    @torch.no_grad()
    def _trust(self, features: list[Tensor], batch: Batch) -> Tensor:
        if not self.cam_net:
            return torch.ones_like(batch.pseudo.guess, dtype=torch.float32)
        return torch.where(batch.guessed, self._trust_logits(self.cam_net, features, batch).sigmoid(), 1)

    @torch.no_grad()
    def _teacher_logits(self, teacher: SegNet, batch: Batch) -> Tensor:
        with self.compute.autocast():
            return on_grid(teacher.trace(batch.inputs).logits, batch.pseudo.guess)

    def _weak_targets(self, batch: Batch, trust: Tensor, doubt: float) -> Tensor:
        if not self._teacher:
            return trust[:, None] * one_hot(batch.evidence.guess, self.network.spec.class_count)
        return soft_targets(batch.evidence, trust[:, None], self._teacher_logits(self._teacher, batch), doubt)

    def _unlabeled_loss(self, teacher: SegNet, batch: Batch) -> Tensor:
        """The teacher labels the plain images, and the network has to match that on distorted, mixed ones."""
        targets = (
            self._teacher_logits(teacher, batch).softmax(1) * (batch.evidence.certainty != Certainty.CERTAIN)[:, None]
        )
        features = self._features(batch.recoloured(2).map(lambda level: mixed(level, batch.mix)))
        return self._loss(features, mixed(targets, batch.mix), batch, _UNLABELED_DROPOUT)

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
    images = torch.arange(len(guess), device=guess.device)[:, None, None]
    candidates = evidence.candidates[images, evidence.certainty.long()].permute(0, 3, 1, 2)
    # Where objects may have no label, that they are background is no evidence at all.
    guess = guess * ~((certainty >= Certainty.OPEN) & (guess * candidates).any(1, keepdim=True))
    others = candidates & (guess == 0)
    second_choice = teacher_logits.masked_fill(~others, _RULED_OUT).softmax(1) * others
    kept = trust * guess
    targets = kept + (1 - kept.sum(1, keepdim=True)) * second_choice
    # A teacher that is sure of a class which is no candidate has found a missing label, or one of the wrong class.
    agreement = (teacher_logits.softmax(1) * candidates).sum(1, keepdim=True)
    return targets * ((agreement >= doubt) | (certainty == Certainty.CERTAIN) | (certainty == Certainty.RESTRICTED))
