"""A NumPy file as a source. An .npy file is mapped, never loaded whole."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .._scores.profiles import Profile
from .sources import Clustering, Reading, Request, Source


class ArraySource(Source):
    writes = (".npy", ".csv")

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        if reading.missing:
            raise ValueError(f"--missing does not apply to {path}, where NaN marks a missing value.")
        X = _load(path)
        X = X[:, None] if X.ndim == 1 else X
        if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
            raise ValueError(f"{path} must hold rows of real numbers; it holds {X.dtype} of shape {X.shape}.")
        chosen = self._choose([f"column_{j + 1}" for j in range(X.shape[1])], reading, lambda j: None)
        is_span = chosen == list(range(chosen[0], chosen[-1] + 1))
        self.X = X[:, chosen[0] : chosen[-1] + 1] if is_span else X[:, chosen]

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        labels = clustering.labels
        assert labels is not None
        if request.path:
            write_arrays(self, labels, clustering.model, request)
        return Profile.of(self.X, labels, clustering.k, request.moments)


def _load(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            return np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            names = archive.files
            if len(names) == 1:
                return np.asarray(archive[names[0]])
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is incomplete, or is no NumPy array of numbers: {error}") from error
    raise ValueError(
        f"{path} must hold one array; it holds {', '.join(names) or 'none'}. Save that one as .npy."
    )


def write_arrays(source: Source, labels: np.ndarray, model: Any, request: Request) -> None:
    """Write the labels, and the memberships beside them, a few rows at a time."""
    assert request.path is not None
    _write(request, request.path, labels.shape, "int32", ["cluster"], labels.__getitem__)
    if request.memberships and (path := source.memberships_path(request.path)):
        k = len(model.cluster_centers_)

        def shares(span: slice) -> np.ndarray:
            return np.where(labels[span, None] < 0, np.nan, model.predict_proba(source.X[span]))

        _write(request, path, (len(labels), k), "float32", [f"membership_{j}" for j in range(k)], shares)


def _write(
    request: Request, path: Path, shape: tuple[int, ...], dtype: str, names: list[str], rows: Any
) -> None:
    step, binary = max(1, 2**22 // len(names)), path.suffix.lower() == ".npy"
    with request.outputs.draft(path) as draft, draft.open("wb") as file:
        if binary:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        else:
            file.write(f"{','.join(names)}\n".encode())
        for start in range(0, shape[0], step):
            piece = np.ascontiguousarray(rows(slice(start, start + step)), dtype)
            if binary:
                file.write(piece.data)
            else:
                import polars as pl

                file.write(
                    pl.DataFrame(piece.reshape(len(piece), -1), orient="row")
                    .write_csv(include_header=False)
                    .encode()
                )
