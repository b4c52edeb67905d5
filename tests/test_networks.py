"""One contract for every trunk and head."""

import itertools

import pytest
import torch

from masksift.data.evidence import Certainty
from masksift.exporting.onnx_graph import export_checked
from masksift.networks.atrous import replace_dilated_depthwise
from masksift.networks.cam_net import CamNet
from masksift.networks.device import Compute
from masksift.networks.heads import _ExportablePool
from tests import toys

TRUNKS = ["vgg11_bn", "resnet18", "hrnet_w18_small", "mobilenetv3_small_050", "vit_small_patch14_dinov2"]
HEADS = ["context", "light", "fcn", "deeplabv1", "deeplabv3plus", "unet", "upernet"]
EVERY_PAIR = list(itertools.product(TRUNKS, HEADS))
# Exports are slow, so these cover each head and each trunk, and the heads that treat a transformer specially.
COVERING_PAIRS = [*zip(itertools.cycle(TRUNKS[:4]), HEADS), *((TRUNKS[4], head) for head in HEADS[:1] + HEADS[-3:])]
ODD_SIZE = (35, 53)


def finite(method):
    return all(parameter.isfinite().all() for module in method.modules for parameter in module.parameters())


@pytest.mark.parametrize(("trunk", "head"), EVERY_PAIR)
def test_the_three_kinds_of_method_step_on_one_image_of_odd_size(trunk, head):
    network = toys.network(trunk, head, ODD_SIZE, mffa=True)
    for name in ("metaseg", "mutual-correction", "omni"):
        before = network.head.classifier.weight.clone()
        config = toys.train_config(method=name, cross__ramp_share=0, optimizer__name="sgd")
        method = toys.method(network, config, Compute.choose("cpu"))
        logs = method.step(320, toys.batches(count=1, size=ODD_SIZE))
        assert {"meta_loss", "correction_loss", "unlabeled_loss"} & set(logs)
        assert finite(method)
        assert not torch.equal(before, network.head.classifier.weight)


@pytest.mark.parametrize(("trunk", "head"), COVERING_PAIRS)
def test_an_all_ignore_batch_costs_nothing_with_no_layer_decoupled(trunk, head):
    batches = toys.batches(size=ODD_SIZE)
    for batch in batches.values():
        for evidence in (batch.evidence, batch.pseudo):
            evidence.guess[:], evidence.certainty[:] = 255, Certainty.CERTAIN
    network = toys.network(trunk, head, ODD_SIZE)
    for name in ("metaseg", "omni"):
        config = toys.train_config(method=name, metaseg__decoupled_layers=0, optimizer__name="sgd")
        method = toys.method(network, config, Compute.choose("cpu"))
        assert all(value == 0 for value in method.step(320, batches).values())
        assert finite(method)


@pytest.mark.parametrize(
    ("trunk", "head"),
    [
        pytest.param(*pair, marks=[pytest.mark.slow] * (pair[0] in TRUNKS[2::2] and pair[1] != "context"))
        for pair in COVERING_PAIRS
    ],
)
def test_export_agrees_with_torch(trunk, head, tmp_path):
    card = export_checked(toys.network(trunk, head, ODD_SIZE, mffa=True), list("abc"), tmp_path / "model.onnx")
    assert (card.input_shape, card.output_shape[0]) == ((*ODD_SIZE, 3), 3)
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize("cells", [1, 2, 3, 6])
def test_the_exportable_pool_is_adaptive_average_pooling(cells):
    maps = torch.randn(2, 3, 5, 11)
    torch.testing.assert_close(_ExportablePool(cells)(maps), torch.nn.functional.adaptive_avg_pool2d(maps, cells))


@pytest.mark.parametrize(("features", "labels", "prototypes"), list(itertools.product([False, True], repeat=3)))
def test_cam_net_looks_only_at_the_inputs_that_are_switched_on(features, labels, prototypes):
    switches = {"metaseg__fused_features": features, "metaseg__label_embedding": labels}
    config = toys.train_config(metaseg__prototypes=prototypes, metaseg__prototypes_per_class=2, **switches).metaseg
    cam_net = CamNet([4, 4, 4], 3, config)
    maps, other_maps = torch.randn(2, 3, 1, 4, 4, 4)
    zeros = torch.zeros(1, 9, 9, dtype=torch.long)
    assert torch.equal(cam_net(maps, zeros), cam_net(other_maps, zeros)) != features
    assert torch.equal(cam_net(maps, zeros), cam_net(maps, zeros + 1)) != labels
    assert (cam_net.prototypes is not None) == (features and prototypes)


@pytest.mark.parametrize(("kernel", "dilation"), [(3, 2), (5, 2), (3, 8), (3, 9)])
def test_dilated_depthwise_convolutions_compute_what_torch_does(kernel, dilation):
    original = torch.nn.Conv2d(4, 4, kernel, 1, kernel // 2 * dilation, dilation, groups=4, bias=False)
    replace_dilated_depthwise(layers := torch.nn.Sequential(original).to(memory_format=torch.channels_last))
    maps = torch.randn(2, 4, 5, 9)
    assert layers[0] is not original
    torch.testing.assert_close(layers(maps), original(maps))
