import os
import re
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build(target, source, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    return next(folder.iterdir())


def test_a_wheel_built_from_the_sdist_runs_a_study_from_an_empty_folder(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(build("wheel", next((tmp_path / "source").iterdir()), tmp_path / "wheel")) as wheel:
        assert "featimp_mlflow/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path / "site")
    (empty := tmp_path / "empty").mkdir()
    code = "import featimp_mlflow.cli.main as m; print(m.__file__); m.main(['data=iris', 'output=out'])"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=empty, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert "petal_length" in (empty / "out" / "report.html").read_text()


def test_the_dependencies_are_exactly_what_the_source_imports():
    def plain(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    source = "\n".join(file.read_text() for file in (ROOT / "featimp_mlflow").rglob("*.py"))
    imports = re.findall(r"^\s*(?:import (\w+)[\w. ]*$|from (\w+)[\w.]* import )", source, re.MULTILINE)
    modules = {"".join(found) for found in imports} - sys.stdlib_module_names - {"featimp_mlflow"}
    homes = packages_distributions()
    imported = {module: {plain(name) for name in homes[module]} for module in modules}
    required = {plain(each) for each in project["dependencies"]}
    optional = {
        plain(each) for extra in ("dask", "sweeps") for each in project["optional-dependencies"][extra]
    }

    assert not required - set().union(*imported.values())
    assert not {module for module, names in imported.items() if not names & (required | optional)}
