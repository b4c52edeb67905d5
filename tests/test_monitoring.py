"""Against a real Prometheus and Pushgateway."""

import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import start_http_server

import masksift
from masksift import MasksiftError
from masksift.serving.triton.server import running_triton
from tests import toy_models
from tests.runs import PROJECT, QUICK
from tests.servers import eventually, fetch, free_port, program, running


@pytest.fixture(scope="module")
def query(tmp_path_factory, finished_run, demo):
    """Prometheus scrapes Triton, the Pushgateway of a run, and this process as a client."""
    folder, (prometheus, gateway) = tmp_path_factory.mktemp("metrics"), (f"127.0.0.1:{free_port()}" for _ in "ab")
    toy_models.deploy(folder, 2)
    own, _ = start_http_server(0, "127.0.0.1")
    with (
        running_triton(folder / "model_repository") as triton,
        masksift.Client(triton.grpc_address) as client,
        running(
            "prometheus-pushgateway", f"--web.listen-address={gateway}", "--persistence.file=", log=folder / "gateway"
        ),
    ):
        assert len(list(client.predict_all([toy_models.red_file()] * 100))) == 100
        with pytest.raises(MasksiftError):
            client.predict(b"")
        eventually(lambda: fetch(gateway, "/-/ready"))
        monitoring = {"monitoring.pushgateway": f"http://{gateway}", "monitoring.name": "team a/b"}
        masksift.run(demo, out=finished_run, settings=QUICK | monitoring)
        targets = [triton.metrics_address, gateway, f"127.0.0.1:{own.server_port}"]
        job = {
            "job_name": "all",
            "scrape_interval": "1s",
            "honor_labels": True,
            "static_configs": [{"targets": targets}],
        }
        config = {"scrape_configs": [job], "rule_files": [str(PROJECT / "serving/alerts.yaml")]}
        (folder / "config.yaml").write_text(json.dumps(config))
        options = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"]
        with running("prometheus", *options, f"--web.listen-address={prometheus}", log=folder / "prometheus"):

            def query(expression):
                answer = json.loads(fetch(prometheus, f"/api/v1/query?{urlencode({'query': expression})}"))
                return [float(row["value"][1]) for row in answer["data"]["result"]]

            eventually(lambda: query("sum(count_over_time(up[1m]) >= bool 3)") == [3])
            yield query
    own.shutdown()


def test_prometheus_sees_what_triton_did(query):
    assert query("min(up)") == [1]
    assert query("sum(masksift_images_total)") == query('sum(masksift_class_share_total{class="red"})') == [100]
    assert query('sum(masksift_phase_seconds_count{phase="decode"})') == [100]
    assert query('sum(masksift_refusals_total{cause="empty"})') == query("sum(masksift_refusals_total)") == [1]
    assert 99 < query("sum(masksift_confidence_total)")[0] <= 100
    assert query("max(masksift_drift)")[0] > 0.2  # the validation images were green


def test_prometheus_sees_the_pipeline_and_the_client(query, finished_run):
    miou = json.loads((finished_run / "metrics.json").read_text())["miou"]
    assert query('masksift_pipeline_miou{run="team a/b"}') == [pytest.approx(miou)]
    assert query("masksift_pipeline_gate_approved") == [1]
    assert query("masksift_pipeline_stage_succeeded") == [1] * 7
    assert query('masksift_client_errors_total{status="INVALID_ARGUMENT"}')[0] >= 1


def test_every_dashboard_query_has_an_answer_and_every_alert_its_metrics(query):
    panels = json.loads((PROJECT / "serving/dashboard.json").read_text())["panels"]
    expressions = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    assert [expression for expression in expressions if not query(expression)] == []
    groups = yaml.safe_load((PROJECT / "serving/alerts.yaml").read_text())["groups"]
    names = {name for group in groups for rule in group["rules"] for name in re.findall(r"masksift_\w+", rule["expr"])}
    assert [name for name in names if not query(name)] == []


def test_the_alert_rules_pass_promtool():
    done = subprocess.run(
        [program("promtool"), "test", "rules", PROJECT / "serving/alerts_test.yaml"], capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_failed_stage_is_exported_and_an_absent_gateway_is_only_a_warning(tmp_path, capfd):
    (tmp_path / "empty").mkdir()
    settings = {"monitoring.textfile_folder": tmp_path, "monitoring.pushgateway": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(MasksiftError):
        masksift.run(tmp_path / "empty", out=tmp_path / "run", settings=settings)
    assert 'succeeded{run="run",stage="ingest"} 0.0' in (tmp_path / "masksift_run_ingest.prom").read_text()
    assert "could not be exported" in capfd.readouterr().err
