"""A small network that finds the object in a box, from the trunk's features under it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from masksift.networks.detail import sampled

CELLS = 20  # across a box with its margin. Pixels and logits have twice as many
MARGIN = 0.125  # of the box, on each side
COMPONENTS = 160  # of the features that are kept

_WIDTH, _FINE_WIDTH = 48, 16


class BoxHead(nn.Module):
    basis: Tensor
    centre: Tensor
    places: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(channels, COMPONENTS))
        self.register_buffer("centre", torch.zeros(channels))
        steps = ((torch.arange(CELLS) + 0.5) / CELLS * 2 - 1).abs() * (1 + 2 * MARGIN)
        across, down = steps.expand(CELLS, -1), steps[:, None].expand(-1, CELLS)
        inside, middle = (torch.maximum(across, down) < 1).float(), (-2 * (across**2 + down**2)).exp()
        self.register_buffer("places", torch.stack([inside, 1 - inside, middle, across, down]))
        self.embed, self.hints = nn.Conv2d(COMPONENTS, _WIDTH, 1), nn.Conv2d(3 + len(self.places), _WIDTH, 1)
        self.blocks = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(3))
        self.contrast = nn.Conv2d(2, _WIDTH, 1)
        self.enlarge = nn.Sequential(nn.Conv2d(_WIDTH, 4 * _FINE_WIDTH, 1), nn.PixelShuffle(2))
        self.edges = nn.Conv2d(3, _FINE_WIDTH, 3, padding=1)
        self.last = nn.Sequential(
            nn.ReLU(), nn.Conv2d(_FINE_WIDTH, _FINE_WIDTH, 3, padding=1), nn.ReLU(), nn.Conv2d(_FINE_WIDTH, 1, 1)
        )
        self.first_guess = nn.Conv2d(_WIDTH, 1, 1)

    def fit_basis(self, patches: Tensor) -> None:
        """The principal components of some rows of features."""
        self.centre.copy_(patches.mean(0))
        variances, axes = torch.linalg.eigh(torch.cov(patches.T))
        self.basis.copy_(axes[:, -COMPONENTS:] / variances[-COMPONENTS:].mean().sqrt())

    def under(self, features: Tensor, placements: Tensor) -> Tensor:
        """An image's features (height, width, channels), reduced and sampled under each of its boxes."""
        maps = ((features - self.centre) @ self.basis).permute(2, 0, 1)
        return sampled(maps.expand(len(placements), -1, -1, -1), placements, (CELLS, CELLS))

    def forward(self, features: Tensor, pixels: Tensor) -> Tensor:
        """It compares each cell with the box's own object and surroundings, so it needs to know no class."""
        directions, places = functional.normalize(features), self.places.expand(len(features), -1, -1, -1)
        maps = self.embed(features) + self.hints(torch.cat([_likeness(directions, places[:, :3]), places], 1))
        maps = maps + self.blocks[0](maps.relu())
        guess = self.first_guess(maps).sigmoid() * places[:, :1]
        maps = maps + self.contrast(_likeness(directions, torch.cat([guess, 1 - guess], 1)))
        for block in self.blocks[1:]:
            maps = maps + block(maps.relu())
        return self.last(self.enlarge(maps.relu()) + self.edges(pixels))[:, 0]


def _likeness(directions: Tensor, regions: Tensor) -> Tensor:
    """Of each cell to the mean of each region, scaled to vary about as much as a feature does."""
    prototypes = functional.normalize(torch.einsum("bchw,brhw->bcr", directions, regions))
    return 6 * torch.einsum("bchw,bcr->brhw", directions, prototypes) - 3
