"""What is expected of the data. A rule is an error if labels would be misread or the score false."""

from dataclasses import dataclass
from typing import Any

from masksift.config import ChecksConfig
from masksift.data.records import Severity


@dataclass(frozen=True)
class Rule:
    table: str
    expectation: str  # a Great Expectations type
    arguments: dict[str, Any]
    severity: Severity
    file_column: str  # the column that names the culprit; class rules have none
    message: str  # formatted with the failing row, or with `names` for a class rule


def _absent(column: str, severity: Severity, file_column: str, message: str) -> Rule:
    """The column is empty text in every row."""
    arguments = {"column": column, "value_set": [""]}
    return Rule("images", "expect_column_values_to_be_in_set", arguments, severity, file_column, message)


def _never(column: str, severity: Severity, file_column: str, message: str) -> Rule:
    """The column is zero or false in every row."""
    arguments = {"column": column, "value_set": [0]}
    return Rule("images", "expect_column_values_to_be_in_set", arguments, severity, file_column, message)


def _at_least(table: str, column: str, least: float, file_column: str, message: str) -> Rule:
    arguments = {"column": column, "min_value": least}
    return Rule(table, "expect_column_values_to_be_between", arguments, "warning", file_column, message)


SOURCE_RULES = (
    _absent("image_fault", "error", "file", "cannot be read: {image_fault}. Replace or remove it."),
    _absent("mask_fault", "error", "label_file", "cannot be used as a mask: {mask_fault}. Replace or remove it."),
    _absent("size_mismatch", "error", "label_file", "{size_mismatch}. Use the image that was labelled, unresized."),
    _absent(
        "unknown_values",
        "error",
        "label_file",
        "holds values that name no class: {unknown_values}. Correct the mask, or name them in classes.txt "
        "(one class a line, the first for the value 0) or in a source file.",
    ),
    _never(
        "hidden_objects",
        "warning",
        "label_file",
        "{hidden_objects} objects of {file} are hidden under those of other classes. Check their order.",
    ),
    _never(
        "outside_shapes",
        "error",
        "label_file",
        "{outside_shapes} objects of {file} lie outside the image or are corrupt. Check their units and image size.",
    ),
    _never(
        "degenerate_shapes",
        "warning",
        "label_file",
        "{degenerate_shapes} boxes or polygons of {file} cover no pixel, and are skipped. Redraw them.",
    ),
    _never(
        "overhanging_boxes",
        "warning",
        "label_file",
        "{overhanging_boxes} boxes lie mostly outside {file}, and are clipped. Check their coordinates.",
    ),
    _never(
        "only_rectangles",
        "warning",
        "label_file",
        "holds only rectangles. If they are boxes, export them as boxes, or they are learned as true outlines.",
    ),
    _absent(
        "conflicts_with",
        "warning",
        "label_file",
        "the same picture has other labels in {conflicts_with}, and those are used. Remove the wrong ones.",
    ),
    _absent(
        "overruled_as_empty_by",
        "warning",
        "label_file",
        "gives {file} no object, which may mean that nobody has labelled it, so its objects in "
        "{overruled_as_empty_by} are kept. If they are wrong, remove them there.",
    ),
    _absent(
        "copy_of_validation",
        "warning",
        "file",
        "the same picture as the validation image {copy_of_validation}, so it is left out of training.",
    ),
    _absent(
        "resembles_validation",
        "warning",
        "file",
        "looks much like the validation image {resembles_validation}, so it is left out of training.",
    ),
    _absent(
        "sibling_of_validation",
        "warning",
        "file",
        "is of the same group as the validation image {sibling_of_validation}, so it is left out of training.",
    ),
    _never(
        "deployed_saw_it",
        "warning",
        "file",
        "a deployed model was trained on it or a near-copy, or the run to start from was, so it is not scored.",
    ),
    _at_least("classes", "training_masks", 1, "", "no training mask shows {names}. Mask a few images that do."),
    _at_least(
        "classes", "validation_masks", 1, "", "no validation mask shows {names}, so the score cannot vouch for them."
    ),
)


def pseudo_label_rules(config: ChecksConfig) -> tuple[Rule, ...]:
    return (
        _at_least(
            "pseudo_labelled_images",
            "least_box_fill",
            config.min_box_fill,
            "file",
            "a pseudo-label fills only {least_box_fill:.0%} of its box. Check that box.",
        ),
        _at_least(
            "pseudo_labelled_classes",
            "iou",
            config.min_pseudo_label_iou,
            "",
            "pseudo-labels agree poorly with the true masks for {names}. Try another pseudo_label.labeler.",
        ),
    )


def user_rules(config: ChecksConfig) -> list[Rule]:
    rules = []
    for given in config.expectations:
        arguments = ", ".join(f"{name}={value}" for name, value in given.kwargs.items())
        expected = f"{given.type}({arguments})".replace("{", "{{").replace("}", "}}")
        by_file = given.table.endswith("images")
        message = f"your expectation {expected} fails for {'{file}' if by_file else '{names}'}."
        rules.append(Rule(given.table, given.type, given.kwargs, given.severity, "file" if by_file else "", message))
    return rules
