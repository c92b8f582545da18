"""Results as NumPy files, written a few rows at a time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from .._scores.members import distances_to_centers
from .._xp import spans
from .sources import Clustering, Request, Source, companion


def write_arrays(source: Source, clustering: Clustering, request: Request) -> None:
    """Write the labels, and the distances and memberships in files beside them."""
    path, labels = request.path, clustering.labels
    assert path is not None
    assert labels is not None
    _write(request, path, labels.shape, "int32", labels.__getitem__)
    if request.distances:
        distances = distances_to_centers(clustering.model, source.X, labels)
        _write(request, companion(path, "distances"), labels.shape, "float32", distances.__getitem__)
    if request.memberships:
        shares = partial(clustering.memberships, source.X)
        _write(request, companion(path, "memberships"), (len(labels), clustering.k), "float32", shares)


def _write(
    request: Request, path: Path, shape: tuple[int, ...], dtype: str, rows: Callable[[slice], np.ndarray]
) -> None:
    with request.outputs.draft(path) as draft, draft.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for span in spans(0, shape[0], max(1, 2**22 // max((*shape[1:], 256)))):
            file.write(np.ascontiguousarray(rows(span), dtype).data)
