"""The single-JVP meta step against the paper's definition, differentiated through the virtual step."""

import copy

import pytest
import torch
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from masksift.training.losses import pixel_losses
from tests import toys

RATE = 0.05
RESNET_BOTTOM = ("trunk.body.conv1", "trunk.body.bn1", "trunk.body.layer1", "trunk.body.layer2")


def unrolled_gradient(network, cam_net, weak, clean, held):
    """Eq. 9 and 10, literally."""
    stepped = {name: p for name, p in network.named_parameters() if not name.startswith(held)}
    forward = network.trace(weak.inputs)
    weights = torch.where(weak.guessed, cam_net(forward.features, weak.pseudo.guess).sigmoid(), 1)
    loss = (weights * pixel_losses(forward.logits, weak.pseudo.guess)).mean()
    gradients = torch.autograd.grad(loss, list(stepped.values()), create_graph=True, materialize_grads=True)
    virtual = {name: p - RATE * gradient for (name, p), gradient in zip(stepped.items(), gradients, strict=True)}
    clean_loss = pixel_losses(functional_call(network, virtual, (clean.inputs.pixels,)), clean.evidence.guess).mean()
    return torch.autograd.grad(clean_loss, list(cam_net.parameters()))


def literal_metaseg(network, decoupled="trunk", **settings):
    literal = {
        "metaseg__meta_loss": "gradient",
        "metaseg__meta_weight": 1,
        "metaseg__calibration": False,
        "metaseg__train_on_masks": False,
    }
    config = toys.train_config(
        method="metaseg",
        optimizer__rate=RATE,
        optimizer__warmup_share=0,
        metaseg__decoupled_layers=decoupled,
        **literal | settings,
    )
    return toys.method(network.double(), config)


@pytest.mark.parametrize(
    ("trunk", "head", "decoupled", "held", "train_on_masks"),
    [
        ("resnet10t", "deeplabv3plus", "trunk", ("trunk",), False),
        ("resnet10t", "fcn", "trunk", ("trunk",), True),
        ("resnet10t", "fcn", "decoder", ("trunk", "head.decoder"), False),
        ("resnet10t", "light", 2, RESNET_BOTTOM, False),
        ("resnet10t", "light", 0, (), False),
        ("vit_tiny_patch16_224", "light", 0, (), False),
    ],
)
def test_the_meta_gradient_equals_the_unrolled_one(trunk, head, decoupled, held, train_on_masks):
    network, batches = toys.network(trunk, head), toys.batches()
    method = literal_metaseg(network, decoupled, metaseg__train_on_masks=train_on_masks)
    with sdpa_kernel(SDPBackend.MATH):
        copies = copy.deepcopy(network), copy.deepcopy(method.cam_net)
        expected = torch.cat(
            [g.flatten() for g in unrolled_gradient(*copies, batches["weak"], batches["masked"], held)]
        )
    method.step(0, batches)
    actual = torch.cat([parameter.grad.flatten() for parameter in method.cam_net.parameters()])
    assert expected.norm() > 0
    assert (actual - expected).norm() < 1e-9 * expected.norm()


@pytest.mark.parametrize("decoupled", ["decoder", "trunk", 1])
def test_virtual_passes_leave_batch_norm_statistics_alone(decoupled):
    network, reference, batches = toys.network(), toys.network().double(), toys.batches()
    literal_metaseg(network, decoupled).step(0, batches)
    reference.trace(batches["weak"].inputs)
    torch.testing.assert_close(dict(network.named_buffers()), dict(reference.named_buffers()))


def test_the_sign_loss_moves_each_weight_the_way_that_the_meta_gradient_does():
    bias_gradients = []
    for meta_loss in ("gradient", "sign"):
        method = literal_metaseg(toys.network(), metaseg__meta_loss=meta_loss, metaseg__initial_bias=0)
        torch.nn.init.zeros_(method.cam_net.generator[-1].weight)  # every weight starts at one half
        method.step(0, toys.batches())
        bias_gradients.append(method.cam_net.generator[-1].weight.grad.flatten())
    assert torch.cosine_similarity(*bias_gradients, dim=0, eps=1e-30) > 0.999


def test_meta_steps_come_every_kth_iteration():
    method = literal_metaseg(toys.network(), metaseg__meta_every=3)
    assert ["meta_loss" in method.step(step, toys.batches()) for step in range(4)] == [True, False, False, True]
    assert method.streams(1) == ["weak"]
