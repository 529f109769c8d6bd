import re
import shutil

import pytest
from tracking.cases import table

pytestmark = pytest.mark.shares("server")
FLAGS = (
    "--no-sandbox --disable-background-networking --disable-component-update --disable-sync --no-first-run"
)


@pytest.fixture
def page(server):
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())
        page = browser.new_page(viewport={"width": 1500, "height": 1100})
        page.route(lambda url: not url.startswith(f"{server.uri}/"), lambda route: route.abort())
        yield page
        browser.close()


def test_the_printed_links_lead_to_the_study_its_children_and_its_report(served, featimp, page, tmp_path):
    from playwright.sync_api import expect

    X, y = table(3)
    X.set_axis(["tenure", "age", "zip"], axis=1).assign(churn=y > 0).to_csv("d.csv", index=False)
    done = featimp("data.path=d.csv", "data.target=churn", "tracking.run_name=review")
    links = dict(re.findall(r"^(.+?): +(http\S+)", done.stdout, re.MULTILINE))
    try:
        page.goto(links["This run"])
        expect(page.get_by_role("cell", name="tenure").first).to_be_visible()
        expect(page.get_by_text(re.compile(r"d\.csv \(\w+\)")).first).to_be_visible()
        page.screenshot(path=tmp_path / "parent.png")

        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").first.click()
        ranking = page.frame_locator("iframe").locator(".sortable table").first
        ranking.get_by_role("button", name=re.compile("feature", re.IGNORECASE)).first.click()
        expect(ranking.locator("tbody tr").first).to_contain_text("age")
        page.screenshot(path=tmp_path / "report.png")

        page.goto(links["All studies"])
        expect(page.get_by_role("link", name="review")).to_be_visible()
        expect(page.get_by_role("link", name="without age")).to_have_count(0)

        page.goto(links["Its children"])
        page.reload()
        page.locator(
            '.ag-row [id^="expand-"], .ag-row [data-component-id*="runnamecellrenderer"]'
        ).first.click()
        for name in ("without age", "without tenure"):
            row = page.locator(".ag-row", has=page.get_by_role("link", name=name))
            row.get_by_role("checkbox").click()
        page.screenshot(path=tmp_path / "runs.png")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("Comparing 2 Runs").first).to_be_visible()
        expect(page.get_by_text("delta", exact=True).first).to_be_attached()
    finally:
        page.screenshot(path=tmp_path / "last.png")
