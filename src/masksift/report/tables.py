"""The figures of `evaluate` and `compare`, for a terminal."""

from collections.abc import Sequence
from typing import Any

from masksift.runtime.text import printable


def evaluation_text(metrics: dict[str, Any]) -> str:
    columns = metrics["class_iou"], metrics["class_iou_interval"], metrics["class_dice"], metrics["class_boundary_iou"]
    rows = [("Mean", metrics["miou"], metrics["miou_interval"], metrics["dice"], metrics["boundary_iou"])]
    rows += [(name, *(column[name] for column in columns)) for name in metrics["class_iou"]]
    cells = [[name, _score(iou), _span(around), _score(dice), _score(near)] for name, iou, around, dice, near in rows]
    heading = f"{metrics['model']} on {metrics['validation_images']} images that it was not trained on."
    return _text(
        [heading, *metrics["notes"], *_aligned([["", "IoU", "95 % interval", "Dice", "Boundary IoU"], *cells])]
    )


def comparison_text(metrics: dict[str, Any]) -> str:
    names = [model["model"] for model in metrics["models"]]
    lines = [f"On {metrics['images']} images that no model was trained on.", *metrics["notes"], ""]
    lines += _aligned([["IoU, and its change with a 95 % interval", *names], *score_rows(metrics)])
    if settings := setting_rows(metrics):
        lines += ["", *_aligned([["What differs", *names], *settings])]
    changed = (f"  {one['image']}: {one['iou'][0]:.1f} to {one['iou'][1]:.1f}" for one in metrics["changed_most"])
    return _text([*lines, "", "The images whose IoU changed most:", *changed])


def score_rows(metrics: dict[str, Any]) -> list[list[str]]:
    first, *others = metrics["models"]

    def cell(score: float | None, before: float | None, around: Sequence[float] | None) -> str:
        if score is None or before is None:
            return _score(score)
        return f"{score:.1f}  {score - before:+z.1f} ({_span(around, '+')})"

    rows = [
        [
            "Mean",
            _score(first["miou"]),
            *(cell(one["miou"], first["miou"], one["miou_change_interval"]) for one in others),
        ]
    ]
    for name, before in first["class_iou"].items():
        changes = (cell(one["class_iou"][name], before, one["class_iou_change_interval"][name]) for one in others)
        rows.append([name, _score(before), *changes])
    return rows


def setting_rows(metrics: dict[str, Any]) -> list[list[str]]:
    return [[key, *map(str, values)] for key, values in metrics["settings"].items()]


def _span(around: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(f"{end:{sign}z.1f}" for end in around) if around else "too few images"


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _text(lines: list[str]) -> str:
    return printable("\n".join(lines))
