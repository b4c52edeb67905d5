"""The kinds of patch that a data set shows: clusters of the trunk's features, here called words."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from masksift.data.records import Sample
from masksift.reviewing.insights import Maps

_WORDS, _ROUNDS = 256, 8
_SAMPLED_IMAGES, _SAMPLED_PATCHES = 100, 200  # of each
_PATCHES = 196  # that every image counts as, whatever its resolution


class Vocabulary:
    def __init__(self, samples: Sequence[Sample], features_of: Callable[[Sample], Maps]) -> None:
        """Samples come in the order of their digests, so the first ones are a random draw."""
        random = np.random.default_rng(0)
        drawn = (random.choice(_rows(features_of(one)), _SAMPLED_PATCHES) for one in samples[:_SAMPLED_IMAGES])
        patches = np.concatenate(list(drawn))
        self._centre = patches.mean(0)
        self._words = cluster_centres(unit(patches - self._centre), _WORDS)

    def tally(self, features: Maps, doubt: NDArray[np.float32]) -> NDArray[np.float16]:
        """Two rows: an image's patches of each word, and the sum of the network's doubt about them."""
        words = ((_rows(features) - self._centre) @ self._words.T).argmax(1)
        doubts = cv2.resize(doubt, features.shape[:0:-1], interpolation=cv2.INTER_AREA).ravel()
        sums = np.stack([np.bincount(words, weights, _WORDS) for weights in (None, doubts)])
        return (sums * _PATCHES / len(words)).astype(np.float16)


def cluster_centres(points: Maps, count: int) -> Maps:
    """Spherical k-means, on rows of unit length."""
    centres = np.random.default_rng(0).choice(points, count, replace=count > len(points))
    for _ in range(_ROUNDS):
        members = (points @ centres.T).argmax(1) == np.arange(count)[:, None]
        centres = unit(members.astype(np.float32) @ points + 1e-6 * centres)
    return centres


def _rows(features: Maps) -> Maps:
    return features.reshape(len(features), -1).T


def unit(vectors: Maps) -> Maps:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
