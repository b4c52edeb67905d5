"""What the first step of a Kubeflow run works out for the others: their settings, and the key of their cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from masksift.cluster.checkout import check_out
from masksift.config import Config, parse_config
from masksift.data.checks.sources import check_sources
from masksift.pipeline import GRAPH
from masksift.stages.export import export_key
from masksift.stages.ingest import known_images
from masksift.stages.train import start_digest
from masksift.storage.artifacts import digest_of
from masksift.storage.cache import weights_identity
from masksift.storage.run_folder import RunFolder, Stage


class Shard(BaseModel):
    index: int
    count: int
    settings: str
    gpus: int


class Preparation(NamedTuple):
    config: Config
    origin: dict[str, str]
    fingerprint: str  # Kubeflow's cache sees neither the files behind a path nor imported code. This covers both
    start: str  # likewise for the network behind `train.start_from`, which decides only training
    start_adds_images: bool  # to those that the deployed versions know

    def shards(self, count: int) -> list[str]:
        """All that each shard needs is in its item of the loop, since little else enters a loop whole.

        Kubeflow's driver withholds the list that the loop runs over, and the local runner garbles other steps' outputs.
        """
        settings, gpus = self.settings_of("pseudo_label"), self.worker_needs_gpus
        return [Shard(index=n, count=count, settings=settings, gpus=gpus).model_dump_json() for n in range(count)]

    @property
    def worker_needs_gpus(self) -> int:
        return int(self.config.train.device == "cuda")

    def settings_of(self, stage: Stage) -> str:
        """Only its own, so that a change to another stage's leaves it cached."""
        parts: dict[str, Any] = {section: {key} for section, key in GRAPH[stage].borrowed}
        if stage == "ingest" and not self.start_adds_images:  # it would find the same without
            del parts["train"]
        return self.config.model_dump_json(include=parts | dict.fromkeys([*GRAPH[stage].sections, "monitoring"], True))


def prepare(
    url: str, revision: str, volume: Path, config_text: str, assignments: Sequence[str], gpus: int
) -> Preparation:
    """Without `url`, the sources are paths on the volume."""
    if url:
        commit, config = check_out(url, revision, volume, config_text, assignments)
        origin = {"repository": url, "commit": commit}
    else:
        config, origin = parse_config(config_text, "config").with_assignments(assignments).anchored(volume), {}
    if gpus and config.train.device == "auto":  # so that no step falls back to the CPU
        config = config.with_settings({"train.device": "cuda"})
    config, run, start = config.resolved(), RunFolder(volume), config.train.start_from
    history, start_model = known_images(run.repository, run.last_ingest, start), start_digest(start)
    adds_images = bool(start) and history != known_images(run.repository, run.last_ingest, None)
    found = check_sources(config.data, config.checks, history)
    weights = config.train.network.trunk, config.pseudo_label.teaching.network.trunk, config.pseudo_label.sam_weights
    content = [
        start_model if adds_images else None,
        export_key(config.export),
        found.roots,
        found.classes,
        found.samples,
        found.problems,
        list(map(weights_identity, weights)),
    ]
    fingerprint = digest_of([content, [node.revision for node in GRAPH.values()]])[:16]
    return Preparation(config, origin, fingerprint, digest_of(start_model)[:16], adds_images)
