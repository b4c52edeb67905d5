"""The masks-only networks that training saves beside its model. They are scored in torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from masksift import imaging
from masksift.config import TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.records import Sample
from masksift.evaluation.metrics import Evaluation
from masksift.evaluation.scoring import score_entry, scored_truth
from masksift.storage.artifacts import read_manifest
from masksift.storage.cache import read_cached, write_cached
from masksift.storage.migrations import stored_settings

if TYPE_CHECKING:
    from masksift.networks.segnet import SegNet

BASELINES = "baselines"  # a folder with the weights that each has learned


def evaluate_baselines(model: Path, dataset: Dataset, samples: Sequence[Sample]) -> list[Evaluation]:
    if not (files := sorted(model.glob(f"{BASELINES}/*"))):
        return []
    manifest = read_manifest(model)
    entry = score_entry([manifest.digest], dataset, samples)
    if cached := read_cached(entry, list[Any]):
        return list(map(Evaluation.model_validate, cached))
    from masksift.networks.segnet import SegNet

    trained, config = SegNet.load(model), stored_settings(manifest.recipe.config["train"], TrainConfig)
    evaluations = [evaluate_network(trained.sibling(file), dataset, samples, config.elsewhere()) for file in files]
    write_cached(entry, [evaluation.model_dump() for evaluation in evaluations])
    return evaluations


def evaluate_network(network: "SegNet", dataset: Dataset, samples: Sequence[Sample], config: TrainConfig) -> Evaluation:
    from masksift.training.inference import Inference

    inference = Inference(network, dataset, samples, config)
    predicted = ((one, imaging.full_size_mask(inference.logits(one), *one.size)) for one in samples)
    masks = ((one.digest, scored_truth(dataset, one, said, dataset.classes), said) for one, said in predicted)
    return Evaluation.of(masks, (len(dataset.classes),) * 2)
