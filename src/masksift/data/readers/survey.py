"""Read all sources, join their classes, and record for every image what validation needs to know."""

from collections import Counter
from dataclasses import dataclass, replace

from masksift.config import DataConfig
from masksift.data.dataset import Dataset
from masksift.data.findings import Finding
from masksift.data.readers.classes import ClassList
from masksift.data.readers.coverage import settle_unlabelled
from masksift.data.readers.detect import read_source
from masksift.data.readers.drafts import refuse_drafts
from masksift.data.readers.entries import Reading
from masksift.data.readers.listing import Listing
from masksift.data.readers.opening import inspected
from masksift.data.readers.samples import Source, findings_of
from masksift.data.records import BACKGROUND, Problem, class_key


@dataclass
class Survey:
    dataset: Dataset  # its classes and roots; the samples are chosen later
    findings: list[Finding]
    problems: list[Problem]
    ambiguities: list[Problem]
    assumptions: list[str]


def survey_sources(listings: list[Listing], config: DataConfig) -> Survey:
    """`listings` are those of `config.all_sources`."""
    readings = [read_source(listing) for listing in listings]
    if config.val:
        _apply_explicit_validation(readings[:-1], readings[-1])
    sources = [inspected(reading) for reading in readings]
    classes = _joined_classes(sources, config)
    _require_names(sources, config)
    dataset = Dataset([listing.root for listing in listings], classes.names)
    findings, assumptions = [], []
    for index, (path, source) in enumerate(zip(config.all_sources, sources, strict=True)):
        found = findings_of(index, source, classes, dataset.background, config.images_without_objects)
        if not config.allow_drafts:
            refuse_drafts(source.reading, found)
        findings += found
        assumptions += [f"{path}: {sentence}" for sentence in _account(source.reading, found)]
    assumptions += _settle_bands(sources, findings)
    for index, labels in settle_unlabelled(sources, findings, classes, dataset.background).items():
        names = ", ".join(classes.names[label] for label in sorted(labels))
        assumptions.append(f"{config.all_sources[index]}: It never marks {names}, so its background may hide these.")
    problems = [problem for reading in readings for problem in reading.problems]
    ambiguities = [problem for reading in readings for problem in reading.ambiguities]
    return Survey(dataset, findings, problems, ambiguities, assumptions)


def _settle_bands(sources: list[Source], findings: list[Finding]) -> list[str]:
    """One model takes one kind of image: the commonest. Returns what was assumed."""
    read = [(finding, finding.sample) for finding in findings if finding.sample]
    counts = Counter(sample.bands for _, sample in read)
    if not (usual := max(sorted(counts), key=counts.__getitem__, default=0)):
        others = len(read) - counts[0]
        return [f"{others:,} images are deeper or have more bands than the rest, and are read as pictures."][:others]
    for finding, sample in read:
        image = sources[sample.image.source].images[sample.image.path]
        if usual in (image.bands, image.stored_bands):
            finding.sample = replace(sample, bands=usual)
        else:
            finding.image_fault = f"it has {image.bands} bands, while most images have {usual}"
    return [f"The images have {usual} band{'s' * (usual > 1)}, and the model gets all that they measure."]


def _account(reading: Reading, findings: list[Finding]) -> list[str]:
    """What was found, how it was understood, and that every object is accounted for."""
    sentences = [f"Read as {' and '.join(reading.formats) or 'nothing'}.", *reading.assumptions]
    samples = [finding.sample for finding in findings if finding.sample and finding.usable]
    if objects := sum(len(entry.shapes) + entry.skipped_objects for entry in reading.entries):
        kept = min(objects, sum(len(one.boxes) + len(one.outlines) + len(one.strokes) for one in samples))
        hidden = sum(finding.hidden_objects for finding in findings if finding.usable)
        sentences.append(
            f"Of {objects:,} objects, {kept - hidden:,} are used, {hidden:,} hidden under others, "
            f"and {objects - kept:,} skipped or repeated."
        )
    if empty := sum(sample.kind == "empty" and not sample.listed for sample in samples):
        sentences.append(
            f"{empty:,} images have labels but no object, and count as pure background. "
            "If they are just not labelled yet, set data.images_without_objects=unlabeled."
        )
    if listed := sum(sample.listed for sample in samples):
        sentences.append(
            f"{listed:,} images are listed without an object. They count as pure background if they look empty, "
            "and otherwise as unlabeled. data.images_without_objects says it outright."
        )
    splits = Counter(sample.split for sample in samples)
    if set(splits) - {"train"}:
        sentences.append(f"Splits: {', '.join(f'{count:,} {split}' for split, count in splits.items())}.")
    return sentences


def _apply_explicit_validation(training: list[Reading], validation: Reading) -> None:
    if any(entry.split == "val" for entry in validation.entries):
        validation.assume("Only its validation split is used.")
        chosen = {entry.image for entry in validation.entries if entry.split == "val"}
        validation.entries = [entry for entry in validation.entries if entry.image in chosen]
    for entry in validation.entries:
        entry.split = "val"
    for entry in (entry for reading in training for entry in reading.entries if entry.split == "val"):
        entry.split = "test"


def _joined_classes(sources: list[Source], config: DataConfig) -> ClassList:
    names = [name for source in sources for name in source.class_names]
    # Masks that name every pixel without a background class say that there is none.
    return ClassList(names, bool(names) and not any(source.meanings for source in sources), config)


def _require_names(sources: list[Source], config: DataConfig) -> None:
    """Beside named classes, `foreground` or `class_1` is most likely one of them. Only the user can say which."""
    settled = set(map(class_key, [*config.rename, *config.ignore]))
    named = {name for source in sources for name in set(source.class_names) - source.reading.made_up}
    others = sorted(name for name in named if class_key(name) != BACKGROUND)
    for reading in (source.reading for source in sources if others):
        if unsettled := [name for name in sorted(reading.made_up - named) if class_key(name) not in settled]:
            reading.ambiguous(
                "",
                f"its labels name no class, while other labels name {', '.join(others)}. "
                f"Add a classes.txt, or name {', '.join(unsettled)} in data.rename.",
            )
