"""Which images are most worth a mask."""

from collections import Counter

import numpy as np

from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.reviewing.insights import UNTRAINED, Insight, Insights
from masksift.reviewing.vocabulary import cluster_centres, unit

_MOST_CLUSTERS = 200
_PICKED_SINGLY = 50  # later ones come in growing groups, so that ranking every image is not quadratic


def most_worth_a_mask(dataset: Dataset, insights: Insights, count: int) -> list[Sample]:
    """Each pick shows the most of those kinds of patch that the masks so far show little of.

    A kind counts by how unsure the network is of it over all images, and more so in images of scarcely masked classes.
    """
    if all(insight.uncertainty == UNTRAINED for insight in insights.images):
        return _most_typical(dataset, insights, count)
    samples = dataset.training()
    taken = np.array([sample.kind == "mask" for sample in samples])
    shown = _masks_by_class(dataset, insights)
    fewest = [min((shown[label] for label in one.classes), default=taken.sum()) for one in insights.images]
    patches, doubts = insights.words.astype(np.float32).transpose(1, 0, 2)
    worth = (1 + np.array(fewest, np.float32)) ** -0.5 @ doubts
    picks: list[Sample] = []
    while len(picks) < count and (rest := np.flatnonzero(~taken)).size:
        gains = np.log1p(patches[rest] / (1 + patches[taken].sum(0))) @ worth
        best = rest[np.argsort(-gains, kind="stable")[: 1 + len(picks) // _PICKED_SINGLY]]
        taken[best] = True
        picks += [samples[row] for row in best]
    return picks[:count]


def _masks_by_class(dataset: Dataset, insights: Insights) -> Counter[int]:
    masked = {sample.digest for sample in dataset.training("mask")}
    return Counter(label for insight in insights.images if insight.digest in masked for label in insight.classes)


def _most_typical(dataset: Dataset, insights: Insights, count: int) -> list[Sample]:
    """Before any training: one typical image of each cluster. Without the network's doubt, variety alone does worse."""
    samples = dataset.training()
    rows = [row for row, sample in enumerate(samples) if sample.kind != "mask"]
    if not rows:
        return []
    embeddings = np.sqrt(insights.words[rows, 0].astype(np.float32))
    embeddings = unit(embeddings - embeddings.mean(0))
    likeness = embeddings @ cluster_centres(embeddings, min(count, len(rows), _MOST_CLUSTERS)).T
    sizes = np.bincount(likeness.argmax(1), minlength=likeness.shape[1])
    order = dict.fromkeys([*likeness.argmax(0)[np.argsort(-sizes, kind="stable")], *range(len(rows))])
    return [samples[rows[index]] for index in order][:count]


def why_worth_a_mask(dataset: Dataset, insights: Insights, samples: list[Sample]) -> list[str]:
    by_digest = {insight.digest: insight for insight in insights.images}
    shown = _masks_by_class(dataset, insights)

    def reason(insight: Insight) -> str:
        if insight.uncertainty == UNTRAINED:
            return "Typical of many other images."
        sentence = f"The model is unsure of {insight.uncertainty:.1%} of it."
        if classes := set(insight.classes) - {dataset.background}:
            rarest = min(sorted(classes), key=shown.__getitem__)
            sentence += f" Masks with {dataset.classes[rarest]} so far: {shown[rarest]}."
        return sentence

    return [reason(by_digest[sample.digest]) for sample in samples]
