kind: dask
