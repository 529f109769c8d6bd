import shutil

import pytest
from report.made_results import HOSTILE, hostile_study

from featimp_mlflow.report.page import page

QUIET = (
    "--no-sandbox --disable-background-networking --disable-component-update --disable-sync --no-first-run"
)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_sorts_and_searches_offline_and_runs_no_name(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    report = tmp_path / "report.html"
    report.write_text(page(hostile_study()), encoding="utf-8")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split())
        tab = browser.new_page(viewport={"width": 660, "height": 800})
        requests, errors = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(report.as_uri())
        table = tab.locator(".sortable table").first
        names = table.locator("tbody tr:visible td.name")
        assert names.all_text_contents()[:11] == list(HOSTILE[:11])

        table.get_by_role("button", name="Delta").click()
        assert names.first.text_content() == HOSTILE[-1]
        table.get_by_role("button", name="Delta").click()
        assert names.first.text_content().endswith("(cluster)")
        tab.get_by_role("searchbox").first.fill("sum(")
        assert names.all_text_contents() == ["@SUM(1,2)"]

        assert tab.evaluate("window.hacked") is None
        assert tab.evaluate("document.documentElement.scrollWidth") <= 660
        assert (requests, errors) == ([report.as_uri()], [])
