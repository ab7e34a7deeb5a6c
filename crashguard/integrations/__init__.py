"""pytest, IPython and Dask."""
