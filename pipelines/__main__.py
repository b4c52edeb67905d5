"""python -m pipelines compile | local | submit"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import kfp
import kfp_server_api
import typer
from kfp import local
from urllib3.exceptions import HTTPError

from masksift.cli import REJECTED, Assignments, ConfigFile, Out, Sources, Val, run_app
from masksift.cluster.checkout import refuse_credentials
from masksift.cluster.resources import Resources
from masksift.config import Config, load_config
from masksift.evaluation.decision import Decision
from masksift.pipeline import claimed
from masksift.runtime.errors import MasksiftError, first_line
from masksift.storage.run_folder import RunFolder
from pipelines.training import training_pipeline

COMPILED = Path(__file__).with_name("training.yaml")
_NAME, _SERVICE_ACCOUNT = "masksift", "masksift-pipeline"

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

Repo = Annotated[str, typer.Option(metavar="URL", help="A DVC repository. Sources are then paths in it.")]
Revision = Annotated[str, typer.Option(metavar="REV", help="A branch, tag or commit.")]
Host = Annotated[str, typer.Option(metavar="URL", help="The address of Kubeflow Pipelines.")]
Token = Annotated[str | None, typer.Option(envvar="KFP_TOKEN", help="A bearer token for it.")]
Shards = Annotated[int, typer.Option(min=1, help="Pods that share the pseudo-labelling.")]
Gpus = Annotated[int, typer.Option(min=0, help="GPUs of each training node.")]
Nodes = Annotated[int, typer.Option(min=1, help="Above 1, training is a TrainJob.")]


@app.command("compile")
def compile_yaml(out: Path = COMPILED) -> None:
    """Write the pipeline as YAML. Set MASKSIFT_IMAGE to name your own image."""
    kfp.compiler.Compiler().compile(training_pipeline, str(out))


@app.command("local")
def run_locally(
    out: Out,
    sources: Sources = None,
    val: Val = None,
    repo: Repo = "",
    revision: Revision = "HEAD",
    config: ConfigFile = None,
    assignments: Assignments = None,
    shards: Shards = 1,
    gpus: Gpus = 0,
) -> None:
    """Run the whole pipeline under kfp's local runner, with RUN as its volume. Exits with 3 on a rejection."""
    arguments, folder = _arguments(repo, revision, sources, val, config, assignments), RunFolder(out.resolve())
    here = Config() if repo else load_config(config, arguments["settings"]).anchored(Path.cwd())
    if not repo:
        arguments |= {"config": here.model_dump_json(), "settings": []}
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    with claimed(folder, here):
        runner = local.SubprocessRunner(use_venv=False)
        local.init(runner, pipeline_root=str(folder.root / "kubeflow"), enable_caching=True)
        try:
            finished = training_pipeline(**arguments, shards=list(range(shards)), gpus=gpus, volume=str(folder.root))
        except RuntimeError as error:
            raise MasksiftError(f"{error} The cause is in that step's output, above.") from error
    raise typer.Exit(0 if Decision.load(Path(finished.output.path)).approved else REJECTED)


@app.command()
def submit(
    host: Host,
    sources: Sources = None,
    val: Val = None,
    repo: Repo = "",
    revision: Revision = "HEAD",
    config: ConfigFile = None,
    assignments: Assignments = None,
    shards: Shards = 4,
    gpus: Gpus = 1,
    nodes: Nodes = 1,
    cores: Annotated[float, typer.Option(help="What a step asks for, for each GPU or without one.")] = 4,
    memory: Annotated[float, typer.Option(metavar="GIB", help="Likewise.")] = 12,
    namespace: Annotated[str, typer.Option(help="Your Profile's, on a multi-user Kubeflow.")] = _NAME,
    token: Token = None,
    cron: Annotated[
        str | None, typer.Option(metavar="SCHEDULE", help='Create a recurring run, as in "0 0 3 * * *". Seconds first.')
    ] = None,
) -> None:
    """Start a run on a cluster, or create a recurring one, and print its id."""
    arguments = _arguments(repo, revision, sources, val, config, assignments)
    Resources(nodes, gpus, cores, memory)  # refuses what no pod could ask for
    arguments |= {"shards": list(range(shards)), "gpus": gpus, "nodes": nodes, "cores": cores, "memory": memory}
    with _connected(host, namespace, token) as client, tempfile.TemporaryDirectory() as scratch:
        compile_yaml(package := Path(scratch) / "training.yaml")
        experiment = client.create_experiment(_NAME, namespace=namespace).experiment_id
        run = {"pipeline_package_path": str(package), "params": arguments, "service_account": _SERVICE_ACCOUNT}
        if cron:
            created = client.create_recurring_run(experiment, _NAME, cron_expression=cron, no_catchup=True, **run)
            typer.echo(created.recurring_run_id)
        else:
            typer.echo(client.run_pipeline(experiment, _NAME, **run).run_id)


def _arguments(
    repo: str, revision: str, sources: Sources, val: Val, config: ConfigFile, assignments: Assignments
) -> dict[str, Any]:
    refuse_credentials(repo)
    paths = {"data.sources": sources, "data.val": val}
    settings = [*(assignments or ()), *(f"{key}={json.dumps(v, default=str)}" for key, v in paths.items() if v)]
    load_config(config, settings)  # a mistake shows here, and not minutes later in a pod
    text = load_config(config).model_dump_json() if config else ""
    return {"repo": repo, "revision": revision, "config": text, "settings": settings}


@contextmanager
def _connected(host: str, namespace: str, token: str | None) -> Iterator[Any]:
    try:
        yield kfp.Client(host=host, namespace=namespace, existing_token=token)
    except (kfp_server_api.ApiException, HTTPError, TimeoutError) as error:
        cause = getattr(error, "reason", None) or first_line(error)
        raise MasksiftError(
            f"{host}: Kubeflow did not take the run ({cause}). Check the address and KFP_TOKEN."
        ) from error


if __name__ == "__main__":
    run_app(app, "python -m pipelines")
