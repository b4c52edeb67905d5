"""Show the trained network every training image once more, and note what it makes of each."""

import numpy as np
import torch
from numpy.typing import NDArray

from masksift import imaging
from masksift.data.dataset import Dataset
from masksift.data.records import IGNORE, Sample
from masksift.progress import track
from masksift.review.insights import Insight, Insights
from masksift.training.inference import Inference

_LEAST_SEEN_SHARE = 0.002


def inspect(inference: Inference, dataset: Dataset) -> Insights:
    def look_at(sample: Sample) -> tuple[Insight, NDArray[np.float16]]:
        passes = inference.passes(sample)
        logits = inference.joined([one.logits for one in passes], sample)
        predicted = logits.argmax(0)
        seen = np.flatnonzero(np.bincount(predicted.ravel()) > _LEAST_SEEN_SHARE * predicted.size).tolist()
        classes = sorted((sample.labels or set(seen)) - {IGNORE})
        embedding = torch.stack([one.features[-1].float().mean((0, 2, 3)) for one in passes]).mean(0)
        insight = Insight(sample.digest, float(1 - imaging.confidence(logits).mean()), classes)
        return insight, embedding.cpu().numpy().astype(np.float16)

    samples = dataset.training()
    results = inference.compute.map_batches(lambda batch: map(look_at, batch), samples)
    images, embeddings = zip(*track(results, "Inspecting", len(samples)), strict=True)
    return Insights(list(images), np.stack(embeddings))
