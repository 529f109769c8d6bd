"""Two one-thread Dask workers against two local processes, on a study of slow refits."""

from distributed import Client, LocalCluster
from sklearn.ensemble import GradientBoostingClassifier
from workloads import CORES, seconds, table

from featimp_mlflow import ablate

if __name__ == "__main__":
    X, y = table(4000, 20)
    tables = []

    def study():
        model = GradientBoostingClassifier(n_estimators=120, subsample=0.9)
        tables.append(ablate(model, X, y, track=False, n_jobs=CORES, progress=False).importance)

    local = seconds(study)
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=CORES, **settings) as cluster, Client(cluster):
        on_dask = seconds(study)
    print(f"local {local:.0f} s, Dask {on_dask:.0f} s ({on_dask / local:.2f}×)")
    print(f"the same table: {tables[0].equals(tables[1])}")
