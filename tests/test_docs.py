"""The manual's examples run as written, page by page, beside the files that they name."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need an id, a server or a registered model. The tests of those features cover them.
PLACEHOLDER = re.compile(r"RUN_ID|HOST|SCHEDULER|models:/")


def examples(page):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            yield language, block
        else:
            yield from (("shell", line) for line in block.splitlines() if line.startswith("featimp"))


def runnable(page):
    return [(language, text) for language, text in examples(page) if not PLACEHOLDER.search(text)]


@pytest.fixture
def files(store):
    random, rows = np.random.default_rng(0), 150
    table = pd.DataFrame(
        random.normal(size=(rows, 5)), columns=["tenure", "charges", "age", "calls", "visits"]
    )
    table["contract"] = random.choice(["monthly", "yearly"], rows)
    table["plan"] = random.choice(["basic", "plus"], rows)
    table["tier"] = random.integers(1, 4, rows)
    table["region"] = random.choice(["north", "south"], rows)
    churn = np.where(table["tenure"] + random.logistic(size=rows) < 0, "yes", "no")
    table.assign(churn=churn).to_csv("churn.csv", index=False)
    Path("zoë (1)").mkdir()
    odd = table.rename(columns={"age": "1.10", "calls": "no", "visits": "price (EUR)"})
    odd.assign(Prüfung=churn).to_csv("zoë (1)/données.csv", index=False)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, files, featimp):
    namespace = {}
    for language, text in runnable(page):
        if language == "python":
            exec(text, namespace)
        else:
            done = featimp(*shlex.split(text, comments=True)[1:])
            assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page_and_ci_runs_its_test_command():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    [command] = [line for line in readme.splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text()
