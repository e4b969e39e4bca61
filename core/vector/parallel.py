"""Spreads Shapely's element-wise functions, which release the GIL, over the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

CHUNK_SIZE = 1000  # geometries


def map_chunks(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Return `function(*arrays)` for arrays `[N]`. It must not use prepared geometries."""
    chunk_count = len(arrays[0]) // CHUNK_SIZE
    if chunk_count < 2:
        return function(*arrays)
    chunks = (np.array_split(array, chunk_count) for array in arrays)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return np.concatenate(list(pool.map(function, *chunks)))
