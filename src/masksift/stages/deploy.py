"""Deploy: add the approved file to the Triton model repository as a new version, and see that it is served."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from masksift.artifacts import building, file_digest, read_manifest, recipe_for
from masksift.config import Config, DeployConfig, GateConfig
from masksift.data.dataset import Dataset, image_file
from masksift.errors import MasksiftError
from masksift.progress import say
from masksift.reporting.decision import Decision
from masksift.serving.mirror import set_mirror, update_mirror
from masksift.serving.model_card import MODEL_FILE, ModelCard
from masksift.serving.repository import Repository
from masksift.stages.gate import decide

RECEIPT_FILE = "receipt.json"
_UNVERIFIED_FILE = ".unverified"  # outlives a kill, so that the next attempt may still roll back


def deploy(
    dataset: Path, export: Path, gate: Path, root: Path, out: Path, config: Config, origin: Mapping[str, str] = {}
) -> int | None:
    """The version that now serves the candidate, or None. `config` and `origin` are recorded with it."""
    recipe = recipe_for("deployment", {"dataset": dataset, "export": export, "gate": gate}, {})
    decision, repository, version = Decision.load(gate), Repository(root), None
    if not decision.approved:
        say("Not deployed: the gate rejected this model.")
    elif "DVC_EXP_BASELINE_REV" in os.environ:  # set by `dvc exp run`, and not by `dvc repro`
        say("Not deployed: this is a DVC experiment.")
    else:
        config.deploy.require_files()
        with repository.lock():
            set_mirror(repository, config.deploy.s3)
            provenance = _provenance(dataset, export, decision, config) | dict(origin)
            if version := _add(dataset, export, gate, repository, provenance):
                update_mirror(repository)
                _verify_or_roll_back(dataset, repository, version, config.deploy)
    with building(out, recipe, decision.candidate.classes) as draft:
        (draft / RECEIPT_FILE).write_text(json.dumps({"version": version}), "ascii")
    return version


def roll_back(root: Path, to: int | None) -> None:
    if not root.exists():
        raise MasksiftError(f"{root}: no such model repository. Give the --out folder of a run that has deployed.")
    repository = Repository(root)
    with repository.lock():
        restored, version = repository.roll_back(to)
        say(f"Version {restored} is live again, as version {version}.")
        update_mirror(repository)


def _provenance(dataset: Path, export: Path, decision: Decision, config: Config) -> dict[str, Any]:
    exported = read_manifest(export).recipe.config
    training = exported["training"]
    as_used = {"seed": training["config"]["seed"], "train": training["config"]["train"], "export": exported["export"]}
    return {
        "data_digest": read_manifest(dataset).digest,
        "code_version": training["code_version"],
        "config": config.model_dump(mode="json", exclude={"monitoring", "deploy"}) | as_used,
        "metrics": decision.metrics(),
        "profile": decision.profile and decision.profile.model_dump(),
    }


def _add(
    dataset_folder: Path, export: Path, gate: Path, repository: Repository, provenance: dict[str, Any]
) -> int | None:
    decision, live = Decision.load(gate), repository.live_version()
    if live and repository.card(live) == decision.candidate:
        return live
    if ModelCard.load(export) != decision.candidate or file_digest(export / MODEL_FILE) != decision.candidate.digest:
        raise MasksiftError(f"{export}: is not the model that the gate approved. Run the gate again.")
    dataset = Dataset.load(dataset_folder)
    if live != decision.deployed_version:
        rules = GateConfig.model_validate(read_manifest(gate).recipe.config["gate"])
        again, _ = decide(dataset, export, repository, live, rules.model_copy(update={"deploy_unscored": False}))
        if not again.approved:
            say(f"Not deployed: version {live} went live after the gate decided. {' '.join(again.reasons)}")
            return None
    (repository.root / _UNVERIFIED_FILE).write_text(str((live or 0) + 1), "ascii")
    version = repository.add_version(export, [sample.digest for sample in dataset.training()], provenance)
    say(f"Deployed version {version} to {repository.root}.")
    return version


def _verify_or_roll_back(dataset_folder: Path, repository: Repository, version: int, config: DeployConfig) -> None:
    marker = repository.root / _UNVERIFIED_FILE
    if config.triton:
        from masksift.serving.verification import verify

        dataset = Dataset.load(dataset_folder)
        image = image_file(dataset.path(dataset.training()[0].image))
        try:
            replicas = verify(repository, version, image, config)
        except MasksiftError as error:
            if version == 1 or not marker.exists() or marker.read_text("ascii") != str(version):
                raise
            # The server may be at fault rather than the model, so another attempt is allowed.
            restored, number = repository.roll_back(version - 1, withdraw=False)
            update_mirror(repository)
            raise MasksiftError(f"{error} Version {restored} is live again, as version {number}.") from error
        say(f"Triton at {config.triton} answers with version {version}. Replicas asked: {replicas}.")
    marker.unlink(missing_ok=True)
