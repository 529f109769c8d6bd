"""Time a study's tables, charts and report against `import mlflow`, and as the features grow.

Run `python benchmarks/report.py`. Each figure is the least CPU time of three fresh processes, so the
first drawing of a font and the compilation of the templates are counted.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (10, 100, 1000)


def time_import() -> float:
    start = time.process_time()
    import mlflow  # noqa: F401

    return time.process_time() - start


def save_study(features: int, path: Path) -> None:
    from sklearn.datasets import make_classification
    from sklearn.linear_model import LogisticRegression

    from featimp_mlflow import ablate

    X, y = make_classification(3000, features, n_informative=5, flip_y=0.2, random_state=0)
    # A strong penalty keeps the study itself short; only its outputs are timed.
    study = ablate(LogisticRegression(C=0.001), X, y, cv=2, n_jobs=1, track=False)
    path.write_bytes(pickle.dumps(study.result))


def time_report(path: Path) -> float:
    from featimp_mlflow.report.files import write_files

    result = pickle.loads(path.read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        write_files(result, Path(folder))
        return time.process_time() - start


def in_fresh_processes(job: object) -> float:
    return min(float(subprocess.check_output([sys.executable, __file__, str(job)])) for _ in range(3))


def main() -> None:
    floor = in_fresh_processes("import")
    print(f"import mlflow: {floor:.2f} s")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            save_study(size, Path(folder, "study.pickle"))
            seconds[size] = in_fresh_processes(Path(folder, "study.pickle"))
    for size, taken in seconds.items():
        print(f"{size:>5,} features: {taken:.2f} s, {taken / floor:.2f} of the import")
    print(f"ten times the features (100 to 1,000) take {seconds[1000] / seconds[100]:.1f} times as long")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(time_import() if sys.argv[1] == "import" else time_report(Path(sys.argv[1])))
