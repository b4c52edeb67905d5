"""The numbers behind the report's confusion matrix and curves."""

from typing import NamedTuple

import numpy as np

_MOST_CLASSES = 24
WIDTH, HEIGHT = 300, 120


class Matrix(NamedTuple):
    names: list[str]
    shares: list[list[float]]  # of each true class's pixels


class Curve(NamedTuple):
    name: str
    points: str  # of an SVG polyline
    low: float
    high: float
    last_step: int


def confusion_matrix(confusion: list[list[int]], classes: list[str]) -> Matrix:
    """Of many classes, those that are confused the most."""
    counts = np.array(confusion).reshape(len(confusion), len(confusion))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    errors = shares.sum(0) + shares.sum(1) - 2 * shares.diagonal()
    present = np.flatnonzero(counts.sum(0) + counts.sum(1))
    shown = np.sort(present[np.argsort(-errors[present], kind="stable")[:_MOST_CLASSES]])
    return Matrix([classes[label] for label in shown], shares[np.ix_(shown, shown)].tolist())


def curves(rows: list[dict[str, str]]) -> list[Curve]:
    """`rows` are those of curves.csv."""
    drawn = []
    for name in list(rows[0])[1:]:
        steps, values = np.array([(row["step"], row[name]) for row in rows if row[name]], float).T
        low, high, last = min(values.min(), 0), values.max(), int(rows[-1]["step"])
        xs, ys = WIDTH * steps / last, HEIGHT * (high - values) / (high - low or 1)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        drawn.append(Curve(name.replace("_", " ").capitalize(), points, low, high, last))
    return drawn
