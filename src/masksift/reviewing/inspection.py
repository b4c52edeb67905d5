"""Show the trained network every training image once more, and note what it makes of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from masksift import imaging
from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.masks import resampled
from masksift.data.records import BACKGROUND, IGNORE, Sample
from masksift.imaging import Pixels
from masksift.networks.cam_net import CamNet
from masksift.networks.segnet import Pass
from masksift.reviewing.insights import UNTRAINED, Insight, Insights, Maps
from masksift.reviewing.suspects import Signs, concerns_from, signs_in
from masksift.reviewing.vocabulary import Vocabulary
from masksift.runtime.progress import track
from masksift.training.inference import Inference
from masksift.training.masks_only import whole_image_features

_LEAST_SEEN_SHARE = 0.002
_TRUST_SIDE = 56  # for each tile


class _Inspected(NamedTuple):
    insight: Insight
    words: NDArray[np.float16]
    signs: Signs
    trust: Pixels | None


def inspect(inference: Inference, dataset: Dataset, store: PseudoLabelStore | None, cam_net: CamNet | None) -> Insights:
    def last_features(passes: list[Pass], sample: Sample) -> Maps:
        return inference.joined([one.features[-1] for one in passes], sample)

    @torch.inference_mode()
    def inspected(sample: Sample) -> _Inspected:
        passes = inference.passes(sample)
        logits = inference.joined([one.logits for one in passes], sample)
        features = last_features(passes, sample)
        predicted, doubt = imaging.best_class(logits), 1 - imaging.confidence(logits)
        seen = np.flatnonzero(np.bincount(predicted.ravel()) > _LEAST_SEEN_SHARE * predicted.size).tolist()
        classes = sorted((sample.labels or set(seen)) - {IGNORE})
        insight = Insight(sample.digest, float(doubt.mean()), classes)
        labels = trust = None
        if sample.kind == "mask":
            labels = dataset.true_mask(sample)
        elif store and sample in store:
            labels = store.read(sample).guess
            trust = _trust(cam_net, passes, labels, inference, sample) if cam_net else None
        signs = signs_in(dataset, sample, labels, imaging.probabilities(logits), features)
        return _Inspected(insight, vocabulary.tally(features, doubt), signs, trust)

    samples = dataset.training()
    vocabulary = Vocabulary(samples, lambda sample: last_features(inference.passes(sample), sample))
    results = inference.compute.map_batches(lambda batch: map(inspected, batch), samples)
    images = list(track(results, "Inspecting", len(samples)))
    for image, concerns in zip(
        images, concerns_from([image.signs for image in images], len(dataset.classes)), strict=True
    ):
        image.insight.concerns = concerns
    trust = {image.insight.digest: image.trust for image in images if image.trust is not None}
    return Insights([image.insight for image in images], np.stack([image.words for image in images]), trust)


def inspect_untrained(dataset: Dataset, config: TrainConfig) -> Insights:
    """All that the pretrained trunk can tell of images with no labels: what kinds of patch they show."""
    features, samples = whole_image_features(replace(dataset, classes=[BACKGROUND]), config), dataset.training()
    features.fill(dataset, samples)

    def features_of(sample: Sample) -> Maps:
        return features.read(sample)[-1].permute(2, 0, 1).float().numpy()

    vocabulary, full_doubt = Vocabulary(samples, features_of), np.ones((1, 1), np.float32)
    words = np.stack([vocabulary.tally(features_of(sample), full_doubt) for sample in samples])
    return Insights([Insight(sample.digest, UNTRAINED, sorted(sample.labels - {IGNORE})) for sample in samples], words)


def _trust(cam_net: CamNet, passes: list[Pass], labels: Pixels, inference: Inference, sample: Sample) -> Pixels:
    maps: list[Tensor] = []
    for one, window in zip(passes, inference.layout.windows(sample.size), strict=True):
        part = torch.from_numpy(resampled(labels, (_TRUST_SIDE, _TRUST_SIDE), window)).long()
        with inference.compute.autocast():
            maps.append(cam_net(one.features, part[None].to(inference.compute.device)).sigmoid()[None])
    return (255 * inference.joined(maps, sample)[0]).round().astype(np.uint8)
