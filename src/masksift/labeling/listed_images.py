"""Whether images that COCO or CVAT lists without an object are empty, or just not labelled yet.

A linear probe on the trunk's features learns the labelled objects against all patches of the listed images. If these
hold such objects too, it cannot tell the two apart on images that it has not seen. Look-alikes it learns to reject.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.records import IGNORE, Sample
from masksift.labeling.labeler import compose, rectangles
from masksift.networks.features import FeatureCache
from masksift.runtime.progress import say
from masksift.training.masks_only import whole_image_features

_FOLDS, _LEARNED_FROM, _RIDGE = 4, 60, 1.0
_FARTHER = 1.75
_ENOUGH_OWN = 8  # of a source's own labelled images, to compare its listed ones with those alone
# Half of the labelled images score above their median. So this share stands for a fifth with objects.
_UNFINISHED_SHARE = 0.1

Matrix = NDArray[np.float32]


class Unlabelled(NamedTuple):
    sources: set[int]  # whose listed images are, as a whole, not to be trusted
    images: set[str]


def unlabelled_among_listed(dataset: Dataset, config: TrainConfig) -> Unlabelled:
    listed = [sample for sample in dataset.training("empty") if sample.listed]
    labelled = [s for s in dataset.training("mask", "mixed", "boxes") if s.labels - {dataset.background, IGNORE}]
    result, features = Unlabelled(set(), set()), None
    for source in sorted({sample.image.source for sample in listed}):
        own = [sample for sample in listed if sample.image.source == source]
        suspects = own
        if len(labelled) > 1 and config.network.pretrained:
            features = features or whole_image_features(dataset, config)
            known = sorted(labelled, key=lambda sample: sample.image.source != source)[:_LEARNED_FROM]
            suspects = _as_full_as(known, own, dataset, features)
        name = dataset.roots[source].resolve().name
        if len(suspects) > _UNFINISHED_SHARE * len(own):
            result.sources.add(source)
            result.images.update(sample.digest for sample in own)
            say(
                f"{name} lists {len(own)} images without an object, but they do not all look empty, so they count as "
                "unlabeled. If they are pure background, set data.images_without_objects=empty."
            )
        else:
            result.images.update(sample.digest for sample in suspects)
            say(f"{len(own) - len(suspects)} of the {len(own)} images that {name} lists without an object look empty.")
    return result


def _as_full_as(labelled: list[Sample], listed: list[Sample], dataset: Dataset, features: FeatureCache) -> list[Sample]:
    """The listed images that score above the median labelled one."""
    features.fill(dataset, [*labelled, *listed])

    def patches(sample: Sample) -> Matrix:
        maps = features.read(sample)[-1].float().numpy()
        return maps / np.linalg.norm(maps, axis=-1, keepdims=True).clip(1e-6)

    def sums(samples: Sequence[Sample]) -> tuple[Matrix, Matrix]:
        gram = moment = np.zeros((), np.float32)
        for sample in samples:
            rows = (maps := patches(sample)).reshape(-1, maps.shape[-1])
            cover = cv2.resize(_objects(dataset, sample), maps.shape[1::-1], interpolation=cv2.INTER_AREA)
            gram, moment = gram + rows.T @ rows, moment + rows.T @ cover.ravel()
        return gram, moment

    by_fold = [sums([*labelled[n::_FOLDS], *listed[:_LEARNED_FROM][n::_FOLDS]]) for n in range(_FOLDS)]
    probes = []
    for fold in range(_FOLDS):
        gram, moment = (np.asarray(sum(part)) for part in zip(*by_fold[:fold], *by_fold[fold + 1 :], strict=True))
        probes.append(np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), moment))

    def scores(samples: Sequence[Sample]) -> NDArray[np.float64]:
        return np.array([(patches(sample) @ probes[n % _FOLDS]).max() for n, sample in enumerate(samples)])

    own = sum(sample.image.source == listed[0].image.source for sample in labelled)  # these come first
    if not own and not _same_surroundings(
        *(np.array([np.median(patches(s), (0, 1)) for s in part[:_LEARNED_FROM]]) for part in (labelled, listed))
    ):
        return listed  # another camera's objects would pass for look-alikes
    usual = np.median(scores(labelled[:own] if own >= _ENOUGH_OWN else labelled))
    return [sample for sample, score in zip(listed, scores(listed), strict=True) if score >= usual]


def _same_surroundings(labelled: Matrix, listed: Matrix) -> bool:
    """Each row is an image's typical patch. Listed images must lie about as near to labelled ones as those do."""
    distances = np.linalg.norm(np.concatenate([labelled, listed])[:, None] - labelled, axis=-1)
    np.fill_diagonal(distances, np.inf)
    own, theirs = map(np.median, np.split(distances.min(1), [len(labelled)]))
    return bool(theirs < _FARTHER * own)


def _objects(dataset: Dataset, sample: Sample) -> Matrix:
    if sample.kind == "mask":
        labels = dataset.true_mask(sample)
    else:
        labels = compose(sample, dataset.background, sample.boxes, rectangles(sample.boxes)).guess
    return ((labels != dataset.background) & (labels != IGNORE)).astype(np.float32)
