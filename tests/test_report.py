"""The report, in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import masksift
from masksift.report.charts import confusion_matrix
from tests.runs import QUICK
from tests.servers import program

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def report(demo, tmp_path_factory):
    data = shutil.copytree(demo, tmp_path_factory.mktemp("report") / MARKUP / "data")
    (data / MARKUP).mkdir()
    for image in data.glob("JPEGImages/unlabeled*"):
        image.rename(data / MARKUP / image.name)
    settings = QUICK | {"data.rename": {"coral": MARKUP}, "export.precision": "float32"}
    masksift.run(data, out=data.with_name("run"), settings=settings)
    return data.with_name("run") / "report.html"


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_is_whole_offline_and_shows_markup_as_text(report, width):
    errors, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        text, headings = page.inner_text("body"), page.locator("h2").all_inner_texts()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        (picture := page.locator("figure img").first).click()
        assert picture.bounding_box()["width"] == width
        page.mouse.click(width / 2, 400)
        assert picture.bounding_box()["width"] < width
    assert (errors, [url for url in requests if not url.startswith(("data:", "file:"))], len(requests)) == ([], [], 1)
    assert text.startswith("Approved")
    assert all(part in text for part in (MARKUP, "95 % interval", "From masks alone", "CAM-Net's weights"))
    assert {"Classes", "Confusion", "What to mask next", "The worst validation images", "Training"} < set(headings)
    assert report.stat().st_size < 3 * 2**20


def test_of_many_classes_the_matrix_shows_the_most_confused():
    counts = 100 * np.eye(255, dtype=int)
    counts[200, 250] = 100
    matrix = confusion_matrix(counts.tolist(), list(map(str, range(255))))
    assert (len(matrix.names), matrix.names[-2:], matrix.shares[-2][-2:]) == (24, ["200", "250"], [0.5, 0.5])
