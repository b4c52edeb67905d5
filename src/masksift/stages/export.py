"""Export: write the trained network as the ONNX file that will be scored and shipped."""

import shutil
from pathlib import Path

from masksift.config import ExportConfig, TrainConfig
from masksift.data.dataset import Dataset
from masksift.data.evidence import PseudoLabelStore
from masksift.data.history import IMAGES_FILE
from masksift.inference.model_card import CARD_FILE, FULL_FOLDER, MODEL_FILE
from masksift.storage.artifacts import building, is_current, read_manifest, recipe_for, require_undamaged
from masksift.storage.cache import weights_identity
from masksift.storage.migrations import stored, stored_settings

REVISION = 3


def export_key(config: ExportConfig) -> str | None:
    return weights_identity(config.compact_trunk) if config.compact else None


def export(dataset_folder: Path, pseudo_labels: Path, model: Path, out: Path, config: ExportConfig) -> None:
    trained = read_manifest(model)
    record = {
        "export": config,
        "training": trained.recipe,
        "trained_by": trained.code_version,
        "student": export_key(config),
    }
    recipe = recipe_for(
        "export", REVISION, {"training": dataset_folder, "pseudo_labels": pseudo_labels, "model": model}, record
    )
    if is_current(out, recipe):
        return
    from masksift.exporting.precision import export_compact, export_fastest
    from masksift.networks.segnet import SegNet

    require_undamaged(model)
    network, dataset = SegNet.load(model), Dataset.load(dataset_folder)
    with building(out, recipe, trained.classes) as staging:
        if (model / IMAGES_FILE).exists():  # for deploy, which does not see the model's folder
            shutil.copy(model / IMAGES_FILE, staging)
        (full := staging / FULL_FOLDER if config.compact else staging).mkdir(exist_ok=True)
        card = export_fastest(network, dataset, full / MODEL_FILE, config)
        (full / CARD_FILE).write_bytes(stored(card))
        if config.compact:
            from masksift.training.compact import distilled

            require_undamaged(pseudo_labels)
            train, seed = stored_settings(trained.recipe.config["train"], TrainConfig), trained.recipe.config["seed"]
            student = distilled(network, dataset, PseudoLabelStore(pseudo_labels), train.elsewhere(), config, seed)
            (staging / CARD_FILE).write_bytes(
                stored(export_compact(student, dataset, staging / MODEL_FILE, card.device))
            )
