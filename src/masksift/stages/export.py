"""Export: write the trained network as the ONNX file that will be scored and shipped."""

from pathlib import Path

from masksift.artifacts import building, is_current, read_manifest, recipe_for
from masksift.config import ExportConfig
from masksift.data.dataset import Dataset
from masksift.serving.model_card import CARD_FILE, MODEL_FILE


def export(dataset: Path, model: Path, out: Path, config: ExportConfig) -> None:
    trained = read_manifest(model)
    recipe = recipe_for("export", {"dataset": dataset, "model": model}, {"export": config, "training": trained.recipe})
    if is_current(out, recipe):
        return
    from masksift.export.forms import export_fastest
    from masksift.networks.segnet import SegNet

    with building(out, recipe, trained.classes) as draft:
        card = export_fastest(SegNet.load(model), Dataset.load(dataset), draft / MODEL_FILE, config)
        (draft / CARD_FILE).write_text(card.model_dump_json(indent=2), "utf-8")
