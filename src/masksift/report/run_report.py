"""The run's report: one page that needs no network and no script."""

from collections import Counter

from masksift.data.findings import Tables
from masksift.data.records import Problem, Sample
from masksift.evaluation.decision import Decision
from masksift.evaluation.metrics import Evaluation
from masksift.report import charts
from masksift.report.galleries import Galleries
from masksift.report.pages import render_page

_MOST_PROBLEMS = 100


def render_report(
    decision: Decision,
    evaluation: Evaluation | None,
    galleries: Galleries,
    to_mask: list[Sample],
    tables: Tables,
    curves: list[dict[str, str]],
    problems: list[Problem],
) -> str:
    dataset, ious = galleries.dataset, decision.scores.class_iou if decision.scores else {}
    return render_page(
        "report.html",
        decision=decision,
        order=sorted(dataset.classes, key=lambda name: (ious.get(name) is None, ious.get(name) or 0)),
        colours=dict(zip(dataset.classes, decision.candidate.colours, strict=True)),
        training=Counter(sample.kind for sample in dataset.training()),
        classes={row["name"]: row for row in tables["classes"]},
        label_iou={row["name"]: row["iou"] for row in tables["pseudo_labelled_classes"]},
        labelers=tables["labelers"],
        matrix=charts.confusion_matrix(decision.confusion, dataset.classes),
        curves=charts.curves(curves),
        curve_box=f"0 0 {charts.WIDTH} {charts.HEIGHT}",
        weights=galleries.weights(),
        worst=galleries.worst(evaluation),
        suspects=galleries.suspects(),
        to_mask=galleries.next_masks(to_mask),
        problems=problems[:_MOST_PROBLEMS],
        problem_count=len(problems),
    )
