"""Small random networks and batches."""

import torch

from masksift.config import Config, NetworkConfig
from masksift.data.pseudo_label_store import Basis
from masksift.networks.device import Compute
from masksift.networks.segnet import NetworkSpec, SegNet
from masksift.training.augment import CHANCES
from masksift.training.batches import Batch
from masksift.training.setup import Plan

FLOAT64 = Compute(torch.device("cpu"), torch.float64)
CLASS_COUNT = 3


def network(trunk="resnet10t", head="fcn", size=(64, 64), mffa=False):
    torch.manual_seed(0)
    config = NetworkConfig(trunk=trunk, head=head, pretrained=False)
    return SegNet(NetworkSpec(config=config, size=size, class_count=CLASS_COUNT, mffa=mffa))


def train_config(**settings):
    settings = {"steps": 600, "batch_size": 8, "compile": False, "trunk_steps": 0} | settings
    config = Config().with_settings({f"train.{key.replace('__', '.')}": value for key, value in settings.items()})
    return Plan(**dict(config.train))


def batch(seed, count=2, size=(64, 64), part=slice(None)):
    """Some labels of each kind are ignored."""
    random = torch.Generator().manual_seed(seed)
    grid = (count, size[0] // 4, size[1] // 4)
    images = torch.randint(256, (count, 3, *size), generator=random, dtype=torch.uint8)[part]
    truth, pseudo = torch.tensor([0, 1, 2, 255])[torch.randint(4, (2, *grid), generator=random)][:, part]
    guessed, mix = (torch.rand((2, *grid), generator=random) < 0.6)[:, part]
    basis = torch.where(guessed, Basis.IN_BOX, Basis.OUTSIDE).where(pseudo != 255, Basis.CERTAIN)
    allowed = torch.tensor([[True, True, True], [True, False, False]]).expand(count, 2, 3)[part]
    return Batch([images], truth, pseudo, basis, allowed, mix, torch.rand((count, CHANCES), generator=random)[part])


def batches(**options):
    return {stream: batch(seed, **options) for seed, stream in enumerate(("masked", "weak", "unlabeled"))}
