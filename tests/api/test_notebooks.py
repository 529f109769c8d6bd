from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"


@pytest.mark.parametrize("name", ["tour", "model_review", "sweep"])
def test_a_notebook_runs_quietly_and_shows_tables_and_charts(name, store, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.output_type == "stream"]
    shown = [output.data for output in outputs]
    assert any('class="featimp' in data.get("text/html", "") for data in shown)
    assert all("image/png" in data for data in shown if "<Figure" in data["text/plain"])
