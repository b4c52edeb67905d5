"""Our drafts in a real Label Studio, by the steps that `review` writes. `make test-label-studio` runs this."""

import json
import re
import shlex

import pytest
from playwright.sync_api import expect, sync_playwright

import masksift
from masksift.data.dataset import Dataset
from tests.runs import QUICK
from tests.servers import eventually, fetch, free_port, program, running
from tests.sources import messages

USER, PASSWORD = "test@example.org", "a password for the test"


@pytest.mark.label_studio
def test_drafts_are_corrected_in_a_browser_and_train_a_model(run_copy, demo, tmp_path, monkeypatch):
    out, address = tmp_path / "to correct", f"127.0.0.1:{(port := free_port())}"
    picks = masksift.review(run_copy, to="label-studio", top=2, out=out)
    command, storage = re.findall(r"`(LABEL_STUDIO.*?|/.*?)`", (out / "README.md").read_text())
    quiet = ["COLLECT_ANALYTICS=false", "LATEST_VERSION_CHECK=false", "SENTRY_DSN=", "FRONTEND_SENTRY_DSN="]
    for assignment in [*shlex.split(command)[:-1], *quiet]:
        monkeypatch.setenv(*assignment.split("=", 1))
    options = [
        "--no-browser",
        "--internal-host",
        "127.0.0.1",
        "--port",
        str(port),
        "--data-dir",
        str(tmp_path / "data"),
    ]
    options += ["--username", USER, "--password", PASSWORD]
    with running("label-studio", "start", *options, log=tmp_path / "log"), sync_playwright() as playwright:
        eventually(lambda: fetch(address, "/health"), 400)
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(base_url=f"http://{address}", viewport={"width": 1400, "height": 900})
        page.route(lambda url: url.startswith("http") and address not in url, lambda route: route.abort())
        page.goto("/user/login")
        page.fill("#email", USER)
        page.fill("#password", PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)

        def post(path, data):
            token = next(one["value"] for one in page.context.cookies() if one["name"] == "csrftoken")
            response = page.request.post(f"/api/{path}", data=data, headers={"X-CSRFToken": token})
            assert response.ok, response.text()
            return response.json()

        project = post("projects", {"title": "Drafts", "label_config": (out / "interface.xml").read_text()})["id"]
        post("storages/localfiles", {"project": project, "path": storage})
        post(f"projects/{project}/import", json.loads((out / "tasks.json").read_text()))
        page.goto(f"/projects/{project}/data")
        for task in (1, 2):
            with page.expect_response(re.compile("local-files")) as image:
                page.get_by_role("button", name=re.compile("label all" if task == 1 else "submit", re.I)).first.click()
            assert image.value.ok
            expect(page.locator(".lsf-outliner-item, [class*=outliner-item]").first).to_be_visible(timeout=60_000)
            if task == 1:  # the other is submitted as it is
                page.wait_for_timeout(2000)
                page.keyboard.press("1")
                canvas = page.locator("canvas").first.bounding_box()
                page.mouse.move(canvas["x"] + 15, canvas["y"] + 15)
                page.mouse.down()
                page.mouse.move(canvas["x"] + 60, canvas["y"] + 20, steps=5)
                page.mouse.up()
            page.screenshot(path=tmp_path / f"task-{task}.png")
        with page.expect_response(re.compile(r"/annotations")):
            page.get_by_role("button", name=re.compile("submit", re.I)).first.click()
        (out / "tasks.json").write_bytes(page.request.get(f"/api/projects/{project}/export?exportType=JSON").body())
    assert messages(masksift.check([demo, out]), "warning").count("still our draft") == 1
    assert masksift.run([demo, out], out=run_copy, settings=QUICK | {"train.start_from": run_copy}).metrics["miou"] > 70
    masked = Dataset.load(run_copy / "stages/ingest").training("mask")
    assert [one.image.path for one in masked if one.image.source == 1] == [f"images/{picks[0].name}"]
