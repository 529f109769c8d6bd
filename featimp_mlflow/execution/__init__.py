"""Running a study's fits: batches, workers, Dask and progress."""
