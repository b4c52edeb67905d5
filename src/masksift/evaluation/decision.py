"""The gate's verdict on a candidate, and the rule that reaches it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from masksift.config import GateConfig
from masksift.evaluation.comparison import Comparison
from masksift.evaluation.forms import Form
from masksift.evaluation.metrics import Profile, Scores
from masksift.evaluation.unlearned import Unlearned
from masksift.inference.model_card import ModelCard
from masksift.storage.artifacts import require_undamaged
from masksift.storage.migrations import read_stored

DECISION_FILE, METRICS_FILE, REPORT_FILE = "decision.json", "metrics.json", "report.html"

_TO_COMPARE = "Undo that change, or set gate.deploy_incomparable=true."


class Baseline(BaseModel):
    """The best of the networks that were trained on the masks alone."""

    miou: float
    gain_interval: tuple[float, float]


class Estimate(BaseModel):
    """From held-out strokes, where there is no mask to give a score."""

    miou: float
    images: int

    def __str__(self) -> str:
        return (
            f"An estimate from the strokes of {self.images} held-out images is {self.miou:.1f} mIoU. "
            "Strokes keep away from outlines, so the score on full masks will be lower."
        )


class Decision(BaseModel):
    approved: bool = False
    reasons: list[str] = []
    candidate: ModelCard
    validation_images: int
    scores: Scores | None = None
    deployed_version: int | None  # the version that was live when the gate decided
    interval: tuple[float, float] | None = None  # of the mIoU, at 95 %
    confusion: list[list[int]] = []  # rows are true classes
    baseline: Baseline | None = None
    profile: Profile | None = None
    scored: list[str] = []  # the digests of the validation images
    comparison: Comparison | None = None
    unlearned: list[Unlearned] = []
    estimate: Estimate | None = None
    forms: list[Form] = []

    @classmethod
    def load(cls, gate: Path) -> "Decision":
        require_undamaged(gate)
        return read_stored(gate / DECISION_FILE, cls, "Run the gate again.")

    @property
    def renamed(self) -> dict[str, str]:
        return self.comparison.renamed if self.comparison else {}

    @property
    def gain(self) -> float:
        """What the other images add. A compact model's own loss is no part of that."""
        assert self.scores and self.baseline
        return ((self.forms and self.forms[-1].miou) or self.scores.miou) - self.baseline.miou

    @property
    def verdict(self) -> str:
        return "Rejected" if not self.approved else "Approved, but incomplete" if self.unlearned else "Approved"

    def metrics(self) -> dict[str, Any]:
        scores = self.scores.model_dump() if self.scores else dict.fromkeys(Scores.model_fields)
        return scores | {
            "masks_only_miou": self.baseline.miou if self.baseline else None,
            "stroke_estimate_miou": self.estimate.miou if self.estimate else None,
            "validation_images": self.validation_images,
            "approved": self.approved,
        }

    def __str__(self) -> str:
        sentences = list(self.reasons)
        if self.baseline and self.scores:
            (low, high), gain = self.baseline.gain_interval, self.gain
            sentences.append(
                f"Masks alone give {'the full model ' if self.forms else ''}{self.baseline.miou:.2f}, "
                f"so the other images add {gain:+z.2f} (95 % interval {low:+z.2f} to {high:+z.2f})."
            )
        return "\n".join([f"{self.verdict}.", *map(str, self.unlearned), " ".join(sentences), *map(str, self.forms)])


def judge(
    scores: Scores | None, trivial_miou: float, comparison: Comparison | None, config: GateConfig, obstacle: str = ""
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
    if obstacle := obstacle or (comparison.obstacle if comparison else ""):
        then = "gate.deploy_incomparable allows that." if config.deploy_incomparable else _TO_COMPARE
        reasons.append(f"It cannot be compared with the deployed model, since {obstacle}. {then}")
        return clears and config.deploy_incomparable, reasons
    if comparison is None:
        return clears, reasons
    return clears and not comparison.mean_fell and not comparison.fallen, reasons + _findings(comparison)


def _findings(comparison: Comparison) -> list[str]:
    ours, theirs, (low, high) = comparison.candidate, comparison.deployed, comparison.change_interval
    sentences = [f"{new} is taken for the class that was called {old}." for new, old in comparison.renamed.items()]
    sentences.append(
        f"It {'falls short of' if comparison.mean_fell else 'holds up against'} the deployed model's {theirs.miou:.2f} "
        f"on the same images{'' if comparison.same_classes else ' and the classes that both know'}. "
        f"The change is {ours.miou - theirs.miou:+z.2f} (95 % interval {low:+z.2f} to {high:+z.2f})."
    )
    for name in comparison.fallen:
        before, after = theirs.class_iou[name], ours.class_iou[name]
        sentences.append(f"{name} falls from {before:.1f} to {after:.1f} IoU, which is more than noise.")
    return sentences
