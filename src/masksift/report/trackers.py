"""MLflow and TensorBoard. Each training is one run there, which the gate's process finds again by its name."""

import csv
import html
import importlib.util
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Protocol

from masksift.config import MonitoringConfig, flattened
from masksift.evaluation.decision import REPORT_FILE, Decision
from masksift.runtime.errors import MasksiftError, first_line
from masksift.runtime.progress import say
from masksift.storage.artifacts import digest_of, read_manifest
from masksift.storage.run_folder import CURVES_FILE

Point = Mapping[str, float]

_NAME_LENGTH = 12


class _Tracker(Protocol):
    is_new: bool

    def log(self, values: Point, step: int) -> None: ...

    def finish(self, settings: Mapping[str, Any], report: Path) -> None: ...

    def close(self) -> None: ...


class _Mlflow:
    def __init__(self, uri: str, experiment: str, training: str) -> None:
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # by default it waits minutes for a dead server
        from mlflow import MlflowClient

        self._client = client = MlflowClient(uri)
        found = client.get_experiment_by_name(experiment)
        identity = found.experiment_id if found else client.create_experiment(experiment)
        runs = client.search_runs([identity], f"tags.masksift_training = '{training}'")
        self.is_new = not runs
        run = runs[0] if runs else client.create_run(identity, tags={"masksift_training": training}, run_name=training)
        self._run = run.info.run_id

    def log(self, values: Point, step: int) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        self._client.log_batch(self._run, [Metric(name, value, now, step) for name, value in values.items()])

    def finish(self, settings: Mapping[str, Any], report: Path) -> None:
        from mlflow.entities import Param

        self._client.log_batch(self._run, params=[Param(key, str(value)) for key, value in settings.items()])
        self._client.log_artifact(self._run, str(report))
        with redirect_stdout(sys.stderr):  # it prints links
            self._client.set_terminated(self._run)

    def close(self) -> None:
        pass


class _TensorBoard:
    def __init__(self, root: Path, experiment: str, training: str) -> None:
        from tensorboardX import SummaryWriter

        self._folder = root / _plain(experiment) / training
        self.is_new = not self._folder.exists()
        self._writer = SummaryWriter(str(self._folder), flush_secs=5, filename_suffix=f".{time.time_ns()}")

    def log(self, values: Point, step: int) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def finish(self, settings: Mapping[str, Any], report: Path) -> None:
        lines = "\n".join(f"{key}: {value}" for key, value in settings.items())
        self._writer.add_text("settings", f"<pre>{html.escape(lines)}</pre>")
        shutil.copyfile(report, self._folder / REPORT_FILE)

    def close(self) -> None:
        self._writer.close()


class Trackers:
    """One that fails is dropped with a warning: a model is worth more than its log."""

    def __init__(self, config: MonitoringConfig, experiment: str) -> None:
        self._makers: dict[str, Callable[[str], _Tracker]] = {}
        self._open: dict[str, _Tracker] = {}
        if uri := config.mlflow:
            self._makers["mlflow"] = lambda training: _Mlflow(uri, experiment, training)
        if folder := config.tensorboard:
            self._makers["tensorboardX"] = lambda training: _TensorBoard(folder, experiment, training)
        if missing := [library for library in self._makers if not importlib.util.find_spec(library)]:
            raise MasksiftError(f"The `monitoring` settings need {missing[0]}. Install masksift's `tracking` extra.")

    def point(self, training: str, point: Point) -> None:
        self._each(training, lambda tracker: _log_point(tracker, point))

    def results(self, model: Path, gate: Path) -> None:
        if not self._makers:
            return
        recipe, metrics = read_manifest(model).recipe, Decision.load(gate).metrics()
        rows = csv.DictReader((model / CURVES_FILE).read_text("utf-8").splitlines())
        curves: Sequence[Point] = [{name: float(value) for name, value in row.items() if value} for row in rows]
        scores = {name: float(value) for name, value in metrics.items() if isinstance(value, int | float)}
        for label, (name, iou) in enumerate((metrics["class_iou"] or {}).items()):
            scores |= {} if iou is None else {f"class_iou/{label}_{_plain(name)}": iou}

        def write(tracker: _Tracker) -> None:
            for point in curves if tracker.is_new else ():  # it was trained before anyone listened
                _log_point(tracker, point)
            tracker.log(scores, int(curves[-1]["step"]))
            tracker.finish(flattened({key: recipe.config[key] for key in ("seed", "train")}), gate / REPORT_FILE)

        self._each(digest_of(recipe), write)

    def close(self) -> None:
        for tracker in self._open.values():
            tracker.close()

    def _each(self, training: str, action: Callable[[_Tracker], None]) -> None:
        for library, make in list(self._makers.items()):
            try:
                if library not in self._open:
                    self._open[library] = make(training[:_NAME_LENGTH])
                action(self._open[library])
            except Exception as error:  # their errors have no common base
                say(f"warning: nothing more is logged with {library} ({first_line(error)}). Check `monitoring`.")
                del self._makers[library]


def _log_point(tracker: _Tracker, point: Point) -> None:
    tracker.log({name: value for name, value in point.items() if name != "step"}, int(point["step"]))


def _plain(name: str) -> str:
    """Both restrict the characters of a name."""
    return re.sub(r"[^\w-]", "_", name)[:100]
