"""The command line. Each command imports its own libraries, so that the others start fast."""

import io
import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from masksift.runtime.choices import Ask, DraftFormat, OutputFormat, ReviewKind, SplitChoice
from masksift.runtime.errors import MasksiftError, plain_errors
from masksift.storage.run_folder import RunFolder, Stage

REJECTED = 3

app = typer.Typer(
    help="Train one segmentation model from masks, boxes, scribbles and unlabeled images, and serve it with Triton.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Sources = Annotated[list[Path] | None, typer.Argument(metavar="SOURCE...", help="Folders or annotation files.")]
Val = Annotated[Path | None, typer.Option(metavar="SOURCE", help="Masked images to validate on.")]
Out = Annotated[Path, typer.Option(metavar="RUN", help="The run's folder.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run.")]
ModelName = Annotated[Path, typer.Argument(metavar="RUN", help="A run, or RUN@VERSION, or RUN@candidate.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Split = Annotated[SplitChoice, typer.Option(help="auto is the test split if that has masks, and otherwise all.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Where the page goes. Default: the run's folder.")]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeat it for more.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")]


def pem(purpose: str) -> Any:
    return typer.Option(metavar="FILE", exists=True, dir_okay=False, help=purpose)


@app.command()
def check(
    sources: Sources = None,
    val: Val = None,
    as_json: AsJson = False,
    overlays: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page of labelled images.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Read and validate data, and list every problem."""
    from masksift.config import load_config
    from masksift.data.checks.sources import CheckResult
    from masksift.data.records import Problem
    from masksift.report.check import check as checked

    settings = load_config(config, assignments or ())
    try:
        result = checked(sources or (), val=val, config=settings, overlays=overlays)
    except MasksiftError as error:
        if not as_json:
            raise
        result = CheckResult([], [], [], {"images": [], "classes": []}, [Problem("error", "", str(error))], [])
    typer.echo(json.dumps(result.as_json()) if as_json else result)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def run(
    out: Out, sources: Sources = None, val: Val = None, config: ConfigFile = None, assignments: Assignments = None
) -> None:
    """Train, gate and deploy a model. Exits with 3 if the gate rejects it."""
    from masksift import pipeline
    from masksift.config import load_config
    from masksift.evaluation.decision import REPORT_FILE
    from masksift.runtime.progress import say

    result = pipeline.run(sources or (), out=out, val=val, config=load_config(config, assignments or ()))
    if result.metrics:  # which the helping processes of a torchrun job lack
        say(f"The report is {out / REPORT_FILE}")
    raise typer.Exit(0 if result.approved else REJECTED)


@app.command()
def stage(
    name: Annotated[Stage, typer.Argument(metavar="STAGE", help="Its name, such as train.")],
    out: Out,
    config: ConfigFile = None,
    assignments: Assignments = None,
) -> None:
    """Perform one stage of a run, as dvc.yaml does."""
    from masksift.config import load_config
    from masksift.pipeline import run_stages

    run_stages([name], RunFolder(out), load_config(config, assignments or ()))


@app.command()
def keys(out: Out, config: ConfigFile = None, assignments: Assignments = None) -> None:
    """Write RUN/keys, through which dvc.yaml notices a new release or other weights."""
    from masksift.config import load_config
    from masksift.pipeline import write_keys

    write_keys(RunFolder(out), load_config(config, assignments or ()))


@app.command()
def predict(
    paths: Annotated[
        list[Path], typer.Argument(metavar="RUN INPUT...", help="Images, videos or folders. --server needs no RUN.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the masks, classes.txt and areas.csv go.")],
    to: Annotated[
        OutputFormat, typer.Option(help="png gives a GeoTIFF for a GeoTIFF. The others are polygons.")
    ] = "png",
    confidence: Annotated[bool, typer.Option("--confidence", help="Also write maps of it, in DIR/confidence.")] = False,
    overlays: Annotated[
        bool, typer.Option("--overlays", help="Also draw them on the images, in DIR/overlays.")
    ] = False,
    server: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Ask Triton over gRPC.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Each request's deadline.")] = 60,
    retries: Annotated[int, typer.Option(metavar="N", help="Further tries of a request, from 0 to 4.")] = 4,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Requests under way at once.")] = 4,
    tls: Annotated[bool, typer.Option("--tls", help="Trust the usual certificate authorities.")] = False,
    tls_ca: Annotated[Path | None, pem("Trust this certificate authority.")] = None,
    tls_cert: Annotated[Path | None, pem("The client's certificate.")] = None,
    tls_key: Annotated[Path | None, pem("The client's key.")] = None,
    metrics_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the client's latencies and errors for Prometheus.")
    ] = None,
) -> None:
    """Write a mask or polygons for each image or frame, and a table of areas."""
    from masksift.inference.prediction_files import predict as write_predictions

    images = paths[1:] if not server or RunFolder(paths[0]).repository.exists() else paths
    if not images:
        raise typer.BadParameter("Name a run, and then at least one image or folder.")
    options: dict[str, Any] = {"out": out, "to": to, "confidence": confidence, "overlays": overlays}
    if server:
        from masksift.report.monitoring import client_metrics_to
        from masksift.serving.client import Client

        security: dict[str, Any] = {"tls": tls, "ca": tls_ca, "certificate": tls_cert, "key": tls_key}
        client = Client(server, timeout, retries=retries, concurrency=concurrency, **security)
        with client, client_metrics_to(metrics_file):
            count = write_predictions(client, images, **options)
    else:
        from masksift.inference.predictor import Predictor

        predictor = Predictor(paths[0])
        typer.echo(f"Predicting on the {predictor.device}, in {predictor.card.precision}.", err=True)
        count = write_predictions(predictor, images, **options)
    typer.echo(f"Masks written to {out}: {count}")


@app.command()
def evaluate(
    run: ModelName,
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders or annotation files with masks.")],
    split: Split = "auto",
    as_json: AsJson = False,
    report: Report = None,
    assignments: Assignments = None,
) -> None:
    """Score a model on masked images that it was not trained on."""
    from masksift.config import assigned
    from masksift.report import assessing

    result = assessing.evaluate(run, sources, split=split, report=report, settings=assigned(assignments or ()))
    typer.echo(json.dumps(result.metrics) if as_json else result)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs or RUN@VERSION. One means its last two.")],
    on: Annotated[
        list[Path] | None, typer.Option(metavar="SOURCE", help="Default: the last run's validation images.")
    ] = None,
    split: Split = "auto",
    as_json: AsJson = False,
    report: Report = None,
    assignments: Assignments = None,
) -> None:
    """Set models side by side: their settings, their scores, and the images that changed most."""
    from masksift.config import assigned
    from masksift.report import assessing

    result = assessing.compare(*runs, on=on or (), split=split, report=report, settings=assigned(assignments or ()))
    typer.echo(json.dumps(result.metrics) if as_json else result)


@app.command()
def export(run: ModelName, out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")]) -> None:
    """Write one ONNX file, from an image's pixels to its mask, for any ONNX runtime."""
    from masksift.exporting import standalone

    standalone.export(run, out=out)
    typer.echo(f"Wrote {out}")


@app.command()
def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Delete what no running job uses.")] = False,
    keep: Annotated[float, typer.Option(metavar="GB", help="With --prune, keep so much of what was used last.")] = 0,
) -> None:
    """Show what the cache holds."""
    from masksift.storage import pruning

    typer.echo(pruning.cache(prune, keep))


@app.command()
def review(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run. Or a source, to pick its first masks.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the images and their draft masks.")],
    kind: Annotated[
        ReviewKind, typer.Option(help="Most worth a mask, likely label errors, or every boxed image's cleaned mask.")
    ] = "next",
    to: Annotated[DraftFormat, typer.Option(help="The drafts' format. CVAT opens coco and cvat.")] = "coco",
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: 50, and all for cleaned.")] = None,
    ask: Annotated[Ask, typer.Option(help="For next: a whole mask, or just strokes in a marked place.")] = "mask",
) -> None:
    """Rank images for a person's attention, and write them with draft masks for an annotation tool."""
    from masksift.report.review import review as ranked

    picks = ranked(run, out=out, kind=kind, to=to, top=top, ask=ask)
    for rank, pick in enumerate(picks if kind != "cleaned" else (), 1):
        typer.echo(f"{rank}. {pick.name}: {pick.reason}")
    typer.echo(f"Images written to {out}: {len(picks)}")
    typer.echo(f"Open {out / 'index.html'} to look through them, and for the next steps.")


@app.command()
def serve(
    run: Run,
    grpc_port: Port = 8001,
    http_port: Port = 8000,
    metrics_port: Port = 8002,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, pem("The server's certificate, for gRPC.")] = None,
    tls_key: Annotated[Path | None, pem("The server's key.")] = None,
    tls_client_ca: Annotated[Path | None, pem("Let in only clients whose certificate this signed.")] = None,
) -> None:
    """Serve the run's deployed model with Triton."""
    from masksift.serving.triton.server import Tls, running_triton

    tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
    if not tls and (tls_cert or tls_key or tls_client_ca):
        raise typer.BadParameter("TLS needs both --tls-cert and --tls-key.")
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))
    with running_triton(RunFolder(run).repository, grpc_port, http_port, metrics_port, host, tls) as server:
        typer.echo(
            f"Ready on the {server.device}: "
            f"gRPC {server.grpc_address}, HTTP {server.http_address}, metrics {server.metrics_address}"
        )
        server.process.wait()
        raise server.failure("stopped")


@app.command()
def rollback(
    run: Run, to: Annotated[int | None, typer.Option(metavar="VERSION", help="Default: the one before.")] = None
) -> None:
    """Make an earlier version the live one again. A running server follows within seconds."""
    from masksift.serving.rollback import roll_back

    roll_back(RunFolder(run).repository, to)


@app.command("try")
def try_out(
    run: Run,
    image: Annotated[Path | None, typer.Argument(metavar="IMAGE", help="Default: one of the run's own.")] = None,
) -> None:
    """Start Triton, send it one image over gRPC, and draw the answer as RUN/overlay.png."""
    from masksift.serving.trial import overlay_from_triton

    typer.echo(overlay_from_triton(RunFolder(run), image))


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    tutorial: Annotated[bool, typer.Option("--tutorial", help="Write bare photos, and their labels apart.")] = False,
) -> None:
    """Write a generated data set to try masksift on."""
    from masksift.data.demo import write_demo, write_tutorial

    (write_tutorial if tutorial else write_demo)(folder)
    typer.echo(f"Wrote the demo set to {folder}")


def main() -> None:
    run_app(app, "masksift")


def run_app(commands: typer.Typer, name: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    with plain_errors():
        commands(prog_name=name)
