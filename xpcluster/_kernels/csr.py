"""Sparse rows."""

from typing import Any, NamedTuple

import numpy as np


class Csr(NamedTuple):
    """Compressed sparse rows, with no column twice in a row. Unlike SciPy's, a slice of them is a view."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray  # int64, from 0
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        """A SciPy matrix in CSR form, with no copy of its values."""
        end = int(matrix.indptr[-1])
        indices = np.ascontiguousarray(matrix.indices[:end])
        return cls(matrix.data[:end], indices, matrix.indptr.astype(np.int64), matrix.shape[1])

    @classmethod
    def of_dense(cls, x: np.ndarray) -> "Csr":
        rows, columns = x.nonzero()
        indptr = np.searchsorted(rows, np.arange(len(x) + 1))
        return cls(x[rows, columns], columns.astype(np.int32), indptr, x.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.width

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def array(self) -> Any:
        """These rows for SciPy."""
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), self.shape)

    def span(self, rows: slice) -> "Csr":
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Csr(self.data[entries], self.indices[entries], indptr - indptr[0], self.width)

    def take(self, rows: np.ndarray) -> "Csr":
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)
        return Csr(self.data[entries], self.indices[entries], indptr, self.width)

    def owners(self) -> np.ndarray:
        """The row of each stored value."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def dense(self) -> np.ndarray:
        result = np.zeros(self.shape, self.dtype)
        result[self.owners(), self.indices] = self.data
        return result
