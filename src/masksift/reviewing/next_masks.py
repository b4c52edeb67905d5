"""Which images are most worth a mask."""

from collections import Counter

import numpy as np

from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.reviewing.insights import Insight, Insights

_MOST_COMPARED = 3000  # all pairs of these are compared


def most_worth_a_mask(dataset: Dataset, insights: Insights, count: int) -> list[Sample]:
    """Each pick is the image most like the many that no mask resembles yet.

    Images count for more where the network is unsure, and where they hold a class that few masks show.
    """
    by_digest = {sample.digest: sample for sample in dataset.training()}
    samples = [by_digest[insight.digest] for insight in insights.images]
    masked = [row for row, sample in enumerate(samples) if sample.kind == "mask"]
    shown = Counter(label for row in masked for label in insights.images[row].classes)
    scarcity = [max((1 / (1 + shown[label]) for label in one.classes), default=0) for one in insights.images]
    doubt = np.array([insight.uncertainty for insight in insights.images]) + 1e-3
    weights = np.sqrt(doubt * (np.array(scarcity) + 1 / (1 + len(masked)))).astype(np.float32)

    pool = np.array([row for row, sample in enumerate(samples) if sample.kind != "mask"], np.intp)
    if not pool.size:
        return []
    odds = weights[pool].astype(np.float64)
    pool = np.random.default_rng(0).choice(pool, len(pool), replace=False, p=odds / odds.sum())
    pool, rest = pool[:_MOST_COMPARED], pool[_MOST_COMPARED:]
    looks = insights.embeddings.astype(np.float32)
    looks -= looks.mean(0)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-9
    likeness = looks[pool] @ looks[pool].T
    covered = (looks[pool] @ looks[masked].T).max(1, initial=0)
    gains = np.maximum(likeness - covered, 0) @ weights[pool]
    picks = []
    for _ in range(min(count, len(pool))):
        picks.append(best := int(gains.argmax()))
        nearer = np.flatnonzero(likeness[best] > covered)
        lost = likeness[nearer].clip(covered[nearer, None], likeness[best, nearer, None]) - covered[nearer, None]
        gains -= weights[pool[nearer]] @ lost
        gains[best], covered[nearer] = -np.inf, likeness[best, nearer]
    return [samples[row] for row in [*pool[picks], *rest][:count]]


def why_worth_a_mask(dataset: Dataset, insights: Insights, samples: list[Sample]) -> list[str]:
    by_digest = {insight.digest: insight for insight in insights.images}
    shown = Counter(label for sample in dataset.training("mask") for label in by_digest[sample.digest].classes)

    def reason(insight: Insight) -> str:
        if insight.uncertainty == 1:  # nothing has been trained
            return "Like many of the other images."
        sentence = f"The model is unsure of {insight.uncertainty:.0%} of it."
        if classes := set(insight.classes) - {dataset.background}:
            rarest = min(sorted(classes), key=shown.__getitem__)
            sentence += f" Masks with {dataset.classes[rarest]} so far: {shown[rarest]}."
        return sentence

    return [reason(by_digest[sample.digest]) for sample in samples]
