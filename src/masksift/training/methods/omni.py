"""omni, our own method: masks, boxes and unlabeled images in one run.

CAM-Net, calibrated on the masks, says how far to trust each pseudo-label. What it does not trust, and what has
no label at all, is filled in by a teacher that may name only the classes that the boxes allow.
"""

import copy
from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from masksift.config import MetaSegConfig
from masksift.data.pseudo_label_store import Basis
from masksift.networks.cam_net import CamNet
from masksift.networks.device import Compute
from masksift.networks.segnet import SegNet
from masksift.training.augment import dropped, mixed, recoloured
from masksift.training.batches import Batch, Batches, Stream
from masksift.training.losses import calibration_loss, on_grid, one_hot, target_loss, weight_statistics
from masksift.training.methods.method import Logs
from masksift.training.setup import Plan
from masksift.training.updater import Updater, descend

_CAM_NET = MetaSegConfig(prototypes=False)
_TEACHER_DECAY = 0.99
_WARM_UP_SHARE = 0.2  # of the steps. Until then the teacher knows too little to label whole images or to doubt boxes
_UNLABELED_DROPOUT = 0.5
_RULED_OUT = -1e4


class Omni:
    def __init__(self, network: SegNet, config: Plan, compute: Compute, available: Collection[Stream]) -> None:
        self._network, self._steps, self._config, self._compute = network, config.steps, config.omni, compute
        self._available = [stream for stream in available if stream != "unlabeled" or config.omni.teacher]
        self._updater = Updater([network], config, compute)
        self.modules: list[nn.Module] = [network]
        self.optimizers = list(self._updater.optimizers)
        self._teacher = self.cam_net = None
        if config.omni.teacher and set(available) != {"masked"}:
            self._teacher = copy.deepcopy(network, {id(network.trunk): network.trunk} if network.frozen else None)
            self._teacher.learning_part.requires_grad_(False).eval()
            self.modules.append(self._teacher)
        if config.omni.calibration and {"masked", "weak"} <= set(available):
            self.cam_net = CamNet(network.trunk.channels, network.spec.class_count, _CAM_NET)
            compute.place(self.cam_net)
            self.modules.append(self.cam_net)
            self.optimizers.append(torch.optim.Adam(self.cam_net.parameters(), _CAM_NET.rate, fused=True))

    def streams(self, step: int) -> Sequence[Stream]:
        return [stream for stream in self._available if stream != "unlabeled" or self._ramp(step)]

    def step(self, step: int, batches: Batches) -> Logs:
        logs: Logs = {}
        losses: Logs = {}
        if masked := batches.get("masked"):
            features = self._features(masked.inputs)
            if self.cam_net:
                logs["calibration_loss"] = calibration_loss(self._trust_logits(self.cam_net, features, masked), masked)
                descend(self.optimizers[-1:], logs["calibration_loss"])
            targets = one_hot(masked.truth, self._network.spec.class_count)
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
        self._updater.update(loss, self._updater.rate(step))
        if self._teacher:
            self._follow(self._teacher, max(1 - _TEACHER_DECAY, 4 / (step + 4)))
        return {"loss": loss} | losses | logs

    def _ramp(self, step: int) -> float:
        return min(max(step / (_WARM_UP_SHARE * self._steps) - 1, 0), 1)

    def _features(self, inputs: list[Tensor]) -> list[Tensor]:
        with self._compute.autocast():
            return self._network.features(inputs)

    def _loss(self, features: list[Tensor], targets: Tensor, batch: Batch, dropout: float) -> Tensor:
        with self._compute.autocast():
            logits = self._network.head(dropped(features, batch.chance, dropout))
        return target_loss(logits, targets, self._config.dice_weight)

    def _trust_logits(self, cam_net: CamNet, features: list[Tensor], batch: Batch) -> Tensor:
        with self._compute.autocast():
            return cam_net(features, batch.pseudo)

    @torch.no_grad()
    def _trust(self, features: list[Tensor], batch: Batch) -> Tensor:
        if not self.cam_net:
            return torch.ones_like(batch.pseudo, dtype=torch.float32)
        return torch.where(batch.guessed, self._trust_logits(self.cam_net, features, batch).sigmoid(), 1)

    @torch.no_grad()
    def _opinion(self, teacher: SegNet, batch: Batch) -> Tensor:
        with self._compute.autocast():
            return on_grid(teacher.trace(batch.inputs).logits, batch.pseudo)

    def _weak_targets(self, batch: Batch, trust: Tensor, doubt: float) -> Tensor:
        labels = one_hot(batch.pseudo, self._network.spec.class_count)
        if not self._teacher:
            return trust[:, None] * labels
        return held_to_boxes(batch, labels, trust[:, None], self._opinion(self._teacher, batch), doubt)

    def _unlabeled_loss(self, teacher: SegNet, batch: Batch) -> Tensor:
        """The teacher labels the plain images, and the network has to match that on distorted, mixed ones."""
        targets = self._opinion(teacher, batch).softmax(1) * (batch.basis != Basis.CERTAIN)[:, None]
        inputs = batch.inputs if self._network.frozen else [recoloured(batch.inputs[0], batch.chance, 2)]
        features = self._features([mixed(level, batch.mix) for level in inputs])
        return self._loss(features, mixed(targets, batch.mix), batch, _UNLABELED_DROPOUT)

    @torch.no_grad()
    def _follow(self, teacher: SegNet, share: float) -> None:
        old, new = (
            [tensor for tensor in network.learning_part.state_dict().values() if tensor.is_floating_point()]
            for network in (teacher, self._network)
        )
        torch._foreach_lerp_(old, new, share)


def held_to_boxes(batch: Batch, labels: Tensor, trust: Tensor, opinion: Tensor, doubt: float) -> Tensor:
    """Soft targets from one-hot pseudo-labels, how far each is trusted, and the teacher's logits."""
    basis = batch.basis[:, None]
    inside, outside = batch.allowed[..., None, None].unbind(1)
    allowed, open_to_doubt = torch.where(basis == Basis.IN_BOX, inside, outside), basis != Basis.CERTAIN
    # Where objects may have no box, that they are background is no evidence at all.
    says_nothing = (basis == Basis.UNMARKED) & (labels * outside).any(1, keepdim=True)
    labels = labels * ~says_nothing
    others = allowed & (labels == 0) & open_to_doubt
    second_choice = opinion.masked_fill(~others, _RULED_OUT).softmax(1) * others
    kept = trust * labels
    targets = kept + (1 - kept.sum(1, keepdim=True)) * second_choice
    # A teacher that is sure of a class which the boxes rule out has found a missing box, or one of the wrong class.
    agreement = (opinion.softmax(1) * allowed).sum(1, keepdim=True)
    return targets * ((agreement >= doubt) | ~open_to_doubt)
