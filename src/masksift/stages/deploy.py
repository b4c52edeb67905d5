"""Deploy: add the approved file to the Triton model repository as a new version."""

import json
import os
from pathlib import Path

from masksift.artifacts import building, file_digest, read_manifest, recipe_for
from masksift.data.dataset import Dataset
from masksift.errors import MasksiftError
from masksift.progress import say
from masksift.reporting.decision import Decision
from masksift.serving.model_card import MODEL_FILE, ModelCard
from masksift.serving.repository import Repository

RECEIPT_FILE = "receipt.json"


def deploy(dataset: Path, export: Path, gate: Path, repository: Path, out: Path) -> int | None:
    """The version that now serves the candidate, or None if it was not deployed."""
    recipe = recipe_for("deployment", {"dataset": dataset, "export": export, "gate": gate}, {})
    decision, version = Decision.load(gate), None
    if not decision.approved:
        say("Not deployed: the gate rejected this model.")
    elif "DVC_EXP_BASELINE_REV" in os.environ:  # set by `dvc exp run`, and not by `dvc repro`
        say("Not deployed: this is a DVC experiment.")
    else:
        version = _publish(dataset, export, decision, Repository(repository))
    with building(out, recipe, decision.candidate.classes) as draft:
        (draft / RECEIPT_FILE).write_text(json.dumps({"version": version}), "ascii")
    return version


def _publish(dataset: Path, export: Path, decision: Decision, repository: Repository) -> int:
    with repository.lock():
        live = repository.live_version()
        if live and repository.card(live) == decision.candidate:
            return live
        if (
            ModelCard.load(export) != decision.candidate
            or file_digest(export / MODEL_FILE) != decision.candidate.digest
        ):
            raise MasksiftError(f"{export}: is not the model that the gate approved. Run the gate again.")
        if live != decision.deployed_version:
            raise MasksiftError(
                f"{repository.root}: the live version changed after the gate decided. Run the gate again."
            )
        trained_on = [sample.digest for sample in Dataset.load(dataset).training()]
        provenance = {"training": read_manifest(export).recipe.config["training"], "metrics": decision.metrics()}
        provenance["profile"] = decision.profile and decision.profile.model_dump()
        version = repository.add_version(export, trained_on, provenance)
    say(f"Deployed version {version} to {repository.root}.")
    return version


def roll_back(root: Path, to: int | None) -> None:
    if not root.exists():
        raise MasksiftError(f"{root}: no such model repository. Give the --out folder of a run that has deployed.")
    repository = Repository(root)
    with repository.lock():
        restored, version = repository.roll_back(to)
    say(f"Version {restored} is live again, as version {version}.")
