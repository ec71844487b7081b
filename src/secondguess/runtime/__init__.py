"""Kernels, threads, seeds, the Dask cluster, progress, errors and atomic writes."""
