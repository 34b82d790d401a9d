"""Numba kernels over pixels and class pairs. They are serial and release the GIL: Dask runs the threads."""
