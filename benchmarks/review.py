"""How well `masksift review` finds wrong labels and wrong pixels, and what its choice of images to mask is worth.

    python -m benchmarks.review suspects|pixels|next DATA --work FOLDER

`pixels` needs cleanlab, which the `benchmarks` extra installs.
"""

import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import typer
from PIL import Image

from benchmarks.experiment import data_settings, prepared, scores, with_truth
from benchmarks.tables import Work, Workers, pool_of
from benchmarks.variants import Fault, falsified
from masksift import check, imaging
from masksift.config import Config
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.masks import resampled
from masksift.data.records import Sample
from masksift.reviewing.cleaning import cleaned
from masksift.reviewing.insights import Insights
from masksift.reviewing.inspection import inspect, inspect_untrained
from masksift.reviewing.next_masks import most_worth_a_mask
from masksift.training.inference import Inference
from masksift.training.loop import fit
from masksift.training.masks_only import masks_only
from masksift.training.setup import new_network

FAULTS: list[tuple[Fault, ...]] = [("wrong class",), ("missing", "shifted")]
GRID = (112, 112)  # on which pixels are ranked
PICKS, RANDOM_DRAWS = 10, 2

app = typer.Typer(add_completion=False)


def trained(dataset: Dataset, store: PseudoLabelStore | None, config: Config) -> tuple[Inference, Insights]:
    network = new_network(dataset, config.train, config.seed)
    cam_net = fit(network, dataset, store, config.train, config.seed).cam_net
    inference = Inference(network, dataset, dataset.training(), config.train)
    return inference, inspect(inference, dataset, store, cam_net)


def found_shares(data: Path, work: Path, seed: int, faults: tuple[Fault, ...]) -> str:
    """Faults that share a training spoil different images, and each is ranked without the others' images."""
    config = Config().with_settings(data_settings(data, "voc2007"))
    spoiled, planted = falsified(check(config=config).dataset, faults, seed)
    _, insights = trained(*prepared(config, lambda _: spoiled, f"{faults} {seed}", work), config)
    lines = []
    for fault in faults:
        ranked = [one.digest for one in insights.suspects() if planted.get(one.digest, fault) == fault]
        count = list(planted.values()).count(fault)
        found = len(planted.keys() & ranked[:count])
        lines.append(f"{fault}: {found} of {count} are among the first {count}, {found / count:.0%}")
    return "\n".join(lines)


@app.command()
def suspects(data: Path, work: Work, seed: int = 0, workers: Workers = 0) -> None:
    """Spoil one box in 5 % of VOC's boxed images, and train with the defaults."""
    with pool_of(workers) as pool:
        for line in pool.map(partial(found_shares, data, work, seed), FAULTS):
            print(line, flush=True)


@app.command()
def pixels(data: Path, work: Work) -> None:
    """Rank the pixels of Kvasir's pseudo-labels. The masks-only network has seen none of them, as cleanlab asks."""
    from cleanlab.segmentation import filter, rank
    from sklearn.metrics import average_precision_score, roc_auc_score

    config = Config().with_settings(data_settings(data, "kvasir"))
    dataset, store = prepared(config, lambda same: same, "unchanged", work)
    assert store
    samples, (inference, insights) = dataset.training("boxes"), trained(dataset, store, config)
    whole = check(with_truth(data, "kvasir", work), settings={"data.val_share": 0}).dataset
    truths = {sample.digest: resampled(whole.true_mask(sample), GRID) for sample in whole.samples}
    labels = np.stack([resampled(store.read(sample).guess, GRID) for sample in samples])
    true = np.stack([truths[sample.digest] for sample in samples])
    doubts, corrected, wrong = [], [], labels != true
    for sample in samples:
        result = cleaned(dataset, sample, store.read(sample), inference.logits(sample), insights.trust[sample.digest])
        doubts.append(np.asarray(Image.fromarray(result.doubt).resize(GRID, Image.Resampling.NEAREST)))
        corrected.append(resampled(result.labels, GRID))
    rankings = {"masksift": np.stack(doubts)}
    baseline = Inference(masks_only(dataset, config.train, config.seed), dataset, samples, config.train)
    for name, network in (("the trained network", inference), ("the masks-only network", baseline)):
        logits = (np.stack([cv2.resize(plane, GRID) for plane in network.logits(sample)]) for sample in samples)
        probabilities = np.stack([imaging.probabilities(one) for one in logits])
        quality = rank.get_label_quality_scores(labels, probabilities, verbose=False)[1]
        flagged = filter.find_label_issues(labels, probabilities, n_jobs=1, verbose=False)
        rankings[f"Loss of {name}"] = -np.log(np.take_along_axis(probabilities, labels[:, None], 1)[:, 0] + 1e-30)
        rankings[f"cleanlab's scores with {name}"] = -quality
        rankings[f"cleanlab's issues first, with {name}"] = flagged - quality
    held_out = slice(1, None, 2)  # the other images served to weigh the two witnesses
    print(f"Wrong pixels: {wrong[held_out].mean():.2%}, and {(true != corrected)[held_out].mean():.2%} once cleaned.")
    for name, values in rankings.items():
        pair = wrong[held_out].ravel(), values[held_out].ravel()
        print(f"{name}: average precision {average_precision_score(*pair):.1%}, AUROC {roc_auc_score(*pair):.1%}")


def keeping_masks(whole: Dataset, masked: Sequence[Sample]) -> Dataset:
    kept = {sample.digest for sample in (*masked, *whole.validation)}
    hidden = partial(replace, withheld=True, annotated=False, boxes=())
    return replace(whole, samples=[sample if sample.digest in kept else hidden(sample) for sample in whole.samples])


def simulated(whole: Dataset, config: Config, start: int, seed: int) -> dict[str, list[dict[str, float]]]:
    """From `start` random masks, add the chosen ones, as many random ones, or half as many again."""

    def score(added: Sequence[Sample]) -> dict[str, float]:
        dataset = keeping_masks(whole, [*first, *added])
        return scores(masks_only(dataset, config.train, seed), dataset, config)

    rng = random.Random(seed)
    first = rng.sample(whole.training(), start)
    dataset = keeping_masks(whole, first)
    if start:
        network = masks_only(dataset, config.train, seed)
        insights = inspect(Inference(network, dataset, dataset.training(), config.train), dataset, None, None)
    else:
        insights = inspect_untrained(dataset, config.train)
    draws = [rng.sample(dataset.training("unlabeled"), PICKS * 3 // 2) for _ in range(RANDOM_DRAWS)]
    return {
        f"{PICKS} chosen": [score(most_worth_a_mask(dataset, insights, PICKS))],
        f"{PICKS} random": [score(draw[:PICKS]) for draw in draws],
        f"{PICKS * 3 // 2} random": [score(draw) for draw in draws],
    }


@app.command("next")
def next_masks(data: Path, work: Work, seeds: int = 3, workers: Workers = 0) -> None:
    """Simulate a round of annotation with the withheld masks, training on masks alone at 196 px."""
    with pool_of(workers) as pool:
        for name in ("kvasir", "camvid"):
            sources = {"data.sources": [data / name / "masked", with_truth(data, name, work)]}
            config = Config().with_settings(data_settings(data, name) | sources | {"train.network.image_size": 196})
            for start in (0, PICKS):
                runs = list(pool.map(partial(simulated, check(config=config).dataset, config, start), range(seeds)))
                for title in runs[0]:
                    results = [result for run in runs for result in run[title]]
                    mious, held_out = ([result[key] for result in results] for key in ("miou", "held_out"))
                    print(
                        f"| {name} | {start} + {title} | {statistics.mean(mious):.1f} ± {statistics.stdev(mious):.1f} "
                        f"| {statistics.mean(held_out):.1f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    app()
