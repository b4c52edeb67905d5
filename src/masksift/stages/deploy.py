"""Deploy: add the approved file to the Triton model repository as a new version, and see that it is served."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from masksift.config import Config, DeployConfig, GateConfig
from masksift.data.dataset import Dataset, image_file
from masksift.data.history import IMAGES_FILE, as_deployed, read_images
from masksift.evaluation.decision import REPORT_FILE, Decision
from masksift.evaluation.gating import decide, unseen_samples
from masksift.inference.model_card import MODEL_FILE, ModelCard
from masksift.inference.versions import Provenance
from masksift.runtime.errors import MasksiftError
from masksift.runtime.progress import say
from masksift.serving.mirror import set_mirror, update_mirror
from masksift.serving.repository import Repository, identity_of
from masksift.storage.artifacts import building, read_manifest, recipe_for, write_atomically
from masksift.storage.migrations import stored_settings
from masksift.storage.run_folder import RunFolder

REVISION = 2
RECEIPT_FILE = "receipt.json"
_UNVERIFIED_FILE = ".unverified"  # outlives a kill, so that the next attempt may still roll back


class SupersededError(MasksiftError):
    """The repository changed after the gate approved the candidate, and now the gate would not."""


def deploy(
    dataset: Path, export: Path, gate: Path, root: Path, out: Path, config: Config, origin: Mapping[str, str] = {}
) -> int | None:
    """The version that now serves the candidate, or None. `config` and `origin` are recorded with it."""
    recipe = recipe_for("deployment", REVISION, {"dataset": dataset, "export": export, "gate": gate}, {})
    decision, repository, version = Decision.load(gate), Repository(root), None
    if not decision.approved:
        say("Not deployed: the gate rejected this model.")
    elif "DVC_EXP_BASELINE_REV" in os.environ:  # set by `dvc exp run`, and not by `dvc repro`
        say("Not deployed: this is a DVC experiment.")
    else:
        config.deploy.require_files()
        with repository.lock():
            set_mirror(repository, config.deploy.s3)
            provenance = _provenance(dataset, export, decision, config).model_copy(update=origin)
            version = _add(dataset, export, gate, repository, provenance)
            update_mirror(repository)
            _verify_or_roll_back(dataset, repository, version, config.deploy)
    with building(out, recipe, decision.candidate.classes) as staging:
        (staging / RECEIPT_FILE).write_text(json.dumps({"version": version}), "ascii")
    return version


def _provenance(dataset: Path, export: Path, decision: Decision, config: Config) -> Provenance:
    exported = read_manifest(export).recipe.config
    training = exported["training"]
    as_used = {"seed": training["config"]["seed"], "train": training["config"]["train"], "export": exported["export"]}
    return Provenance(
        data_digest=read_manifest(dataset).digest,
        code_version=exported.get("trained_by") or training["code_version"],
        config=config.model_dump(mode="json", exclude={"monitoring", "deploy"}) | as_used,
        metrics=decision.metrics(),
        profile=decision.profile.model_dump() if decision.profile else None,
    )


def _add(dataset_folder: Path, export: Path, gate: Path, repository: Repository, provenance: Provenance) -> int:
    decision, live = Decision.load(gate), repository.live_version()
    if live and repository.identity(live) == identity_of(decision.candidate):
        decision.candidate.require_file(repository.model_file(live))
        return live
    if ModelCard.load(export) != decision.candidate or not decision.candidate.is_of(export / MODEL_FILE):
        raise MasksiftError(f"{export}: is not the model that the gate approved. Run the gate again.")
    if repository.is_withdrawn(identity_of(decision.candidate)):
        raise SupersededError("Not deployed: this model was rolled back after the gate approved it.")
    dataset = Dataset.load(dataset_folder)
    if live != decision.deployed_version:
        rules = stored_settings(read_manifest(gate).recipe.config["gate"] | {"deploy_unscored": False}, GateConfig)
        samples = unseen_samples(dataset, dataset_folder, repository, set(decision.scored))
        decision, _ = decide(dataset, samples, export, repository, live, rules)
        if not decision.approved:
            reasons = " ".join(decision.reasons)
            raise SupersededError(f"Not deployed: version {live} went live after the gate decided. {reasons}")
    (repository.root / _UNVERIFIED_FILE).write_text(str((live or 0) + 1), "ascii")
    images, renamed = as_deployed(read_images(dataset_folder), dataset.samples), decision.renamed
    if (export / IMAGES_FILE).exists():  # the run that it started from may have had others
        present = {one.pixels for one in images}
        images += [one for one in read_images(export) if one.pixels not in present]
    version = repository.add_version(export, images, provenance, renamed)
    write_atomically(RunFolder(repository.root.parent).report_of(version), (gate / REPORT_FILE).read_bytes())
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
