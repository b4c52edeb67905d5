"""The gate's verdict on a candidate, and the rule that reaches it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from masksift.artifacts import read_manifest
from masksift.config import GateConfig
from masksift.data.metrics import Profile, Scores
from masksift.serving.model_card import ModelCard

DECISION_FILE, METRICS_FILE, REPORT_FILE = "decision.json", "metrics.json", "report.html"


class Baseline(BaseModel):
    """The same network trained on the masks alone."""

    miou: float
    gain_interval: tuple[float, float]


class Decision(BaseModel):
    approved: bool = False
    reasons: list[str] = []
    candidate: ModelCard
    validation_images: int
    scores: Scores | None = None
    deployed_version: int | None  # the version that was live when the gate decided
    deployed_scores: Scores | None = None
    interval: tuple[float, float] | None = None  # of the mIoU, at 95 %
    confusion: list[list[int]] = []  # rows are true classes
    baseline: Baseline | None = None
    profile: Profile | None = None

    @classmethod
    def load(cls, gate: Path) -> "Decision":
        read_manifest(gate)
        return cls.model_validate_json((gate / DECISION_FILE).read_bytes())

    def metrics(self) -> dict[str, Any]:
        scores = self.scores.model_dump() if self.scores else dict.fromkeys(Scores.model_fields)
        return scores | {
            "masks_only_miou": self.baseline.miou if self.baseline else None,
            "validation_images": self.validation_images,
            "approved": self.approved,
        }

    def __str__(self) -> str:
        sentences = ["Approved." if self.approved else "Rejected.", *self.reasons]
        if self.baseline and self.scores:
            gain = self.scores.miou - self.baseline.miou
            sentences.append(f"Masks alone give {self.baseline.miou:.2f}, so the other images add {gain:+.2f}.")
        return " ".join(sentences)


def judge(
    scores: Scores | None, trivial_miou: float, deployed: Scores | None, config: GateConfig
) -> tuple[bool, list[str]]:
    """Whether to deploy, and why. `trivial_miou` is the score of always predicting the commonest class."""
    if scores is None:
        then = (
            "gate.deploy_unscored allows it."
            if config.deploy_unscored
            else "Add some, or set gate.deploy_unscored=true."
        )
        return config.deploy_unscored, [
            f"There is no held-out true mask, so the model cannot be scored or gated. {then}"
        ]
    if config.min_miou is None:
        clears, floor = scores.miou > trivial_miou, f"{trivial_miou:.2f}, the score of the commonest class alone"
    else:
        clears, floor = scores.miou >= config.min_miou, f"{config.min_miou:g}, set by gate.min_miou"
    reasons = [f"{scores.miou:.2f} mIoU {'clears' if clears else 'misses'} the floor of {floor}."]
    if deployed is None:
        return clears, reasons
    holds = scores.miou >= deployed.miou - config.max_drop
    reasons.append(
        f"It {'holds up against' if holds else 'falls short of'} the deployed model's {deployed.miou:.2f} "
        f"on the same images (gate.max_drop is {config.max_drop:g})."
    )
    return clears and holds, reasons
