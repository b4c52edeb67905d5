"""Both papers' comparisons and ablations, over several seeds, printed as Markdown tables.

    python -m benchmarks.ablations DATA --work FOLDER [--only TABLE]... [--seeds 3]

DATA holds voc2007, kvasir and camvid, laid out as docs/benchmarks.md describes.
"""

from pathlib import Path
from typing import Any

import typer

from benchmarks.experiment import with_truth
from benchmarks.tables import Only, Settings, Table, Work, Workers, labeler, method, print_tables


def metaseg(**settings: Any) -> Settings:
    return {f"train.metaseg.{name}": value for name, value in settings.items()}


# Every table starts from these: the smaller head, AdamW and a fixed schedule.
COMMON = method("metaseg", steps=600) | {
    "train.network.head": "light",
    "train.network.image_size": 392,
    "train.optimizer.name": "adamw",
    "pseudo_label.teacher.network.head": "light",
    "pseudo_label.teacher.optimizer.name": "adamw",
    "pseudo_label.teacher.steps": 600,
}
RECTANGLES = labeler("rectangle")
# A quarter of the default's pixels, so that every table fits into an hour on two cores.
SMALL: Settings = {"train.network.image_size": 196, "pseudo_label.teacher.network.image_size": 196}
FINE_TUNED: Settings = {
    "train.network": {"trunk": "resnet18.a1_in1k", "head": "fcn", "image_size": 96},
    "train.optimizer.trunk_rate": 3e-4,
    "train.freeze_trunk": False,
    "train.loss_stride": 2,
    "train.batch_size": 4,
    "train.steps": 200,
}
NO_REMEDY = metaseg(calibration=False, train_on_masks=False, meta_every=1, meta_weight=1, meta_loss="gradient")
LITERAL = NO_REMEDY | metaseg(rate=3e-3, initial_bias=0)


def network(trunk: str, head: str, pretrained: bool = True) -> Settings:
    """A trunk that starts from random weights learns as fast as the head."""
    own = {"trunk": trunk, "head": head, "pretrained": pretrained, "image_size": 96}
    return {"train.network": own} | ({} if pretrained else {"train.optimizer.trunk_rate": 2e-3})


NETWORKS = {
    "FCN, ResNet-18": {},
    "UperNet, ResNet-18": network("resnet18.a1_in1k", "upernet"),
    "DeepLab v1, ResNet-18": network("resnet18.a1_in1k", "deeplabv1"),
    "DeepLabv3+, ResNet-50": network("resnet50.a1_in1k", "deeplabv3plus"),
    "U-Net, VGG-11, random weights": network("vgg11_bn", "unet", pretrained=False),
    "FCN, HRNet-W18-small, random weights": network("hrnet_w18_small", "fcn", pretrained=False),
}


def tables(kvasir_truth: Path, kvasir_masked: Path) -> dict[str, Table]:
    withheld = {"data.withheld_sources": [kvasir_truth], "data.withheld_as": "boxes"}
    return {
        "metaseg": Table(
            "voc2007",
            RECTANGLES,
            {
                "`supervised`": method("supervised"),
                "`pseudo-labels`": method("pseudo-labels"),
                "`fine-tune`, twice the steps": method("fine-tune", steps=1200),
                "`metaseg`": {},
            },
        ),
        "cross": Table(
            "camvid",
            {},
            {
                "`supervised`": method("supervised"),
                "`cps`": method("cps"),
                "`mutual-correction`": method("mutual-correction"),
            },
        ),
        "remedies": Table(
            "voc2007",
            RECTANGLES | SMALL,
            {
                "The paper's literal settings": LITERAL,
                "+ lower rate, positive bias": NO_REMEDY,
                "+ training on masks, sign loss": metaseg(calibration=False, meta_every=1),
                "+ calibration, meta step every k-th (default)": {},
                "Default without meta steps": metaseg(meta_loss="none"),
            },
        ),
        "cam-net": Table(
            "voc2007",
            RECTANGLES | SMALL,
            {
                "No input": metaseg(fused_features=False, label_embedding=False, prototypes=False),
                "Features": metaseg(label_embedding=False, prototypes=False),
                "Features and labels": metaseg(prototypes=False),
                "Features, labels and prototypes, R = 8 (default)": {},
                "R = 2": metaseg(prototypes_per_class=2),
                "R = 16": metaseg(prototypes_per_class=16),
                "20 % of the masks": {"data.masked_share": 0.2},
                "50 % of the masks": {"data.masked_share": 0.5},
            },
        ),
        "labelers": Table(
            "kvasir",
            SMALL,
            {
                "`supervised`": method("supervised"),
                **{
                    f"`metaseg`, `{name}`": labeler(name)
                    for name in ("rectangle", "grabcut", "bap", "self-training", "sam")
                },
                "`pseudo-labels`, `rectangle`": RECTANGLES | method("pseudo-labels"),
                "`ideal-weights`, `rectangle`": RECTANGLES | method("ideal-weights") | withheld,
                "Every true mask": method("supervised", batch_size=16)
                | {"data.sources": [kvasir_masked, kvasir_truth]},
            },
        ),
        "correction": Table(
            "camvid",
            SMALL,
            {
                "`supervised`": method("supervised"),
                "CPS": method("cps"),
                "CPS + MFFA": method("mutual-correction") | {"train.cross.correction_weight": 0},
                "CPS + correction loss": method("mutual-correction") | {"train.cross.mffa": False},
                "CPS + both": method("mutual-correction"),
            },
        ),
        "networks": Table("kvasir", RECTANGLES | FINE_TUNED, NETWORKS),
        "decoupling": Table(
            "kvasir",
            RECTANGLES | FINE_TUNED | metaseg(calibration=False, meta_every=1),
            {f"Decoupled: {layers}": metaseg(decoupled_layers=layers) for layers in (0, 2, "trunk", "decoder")},
        ),
    }


def main(data: Path, work: Work, only: Only = None, seeds: int = 3, workers: Workers = 0) -> None:
    every = tables(with_truth(data, "kvasir", work), data / "kvasir" / "masked")
    chosen = {name: every[name]._replace(base=COMMON | every[name].base) for name in only or every}
    print_tables(chosen, data, work, seeds, workers)


if __name__ == "__main__":
    typer.run(main)
