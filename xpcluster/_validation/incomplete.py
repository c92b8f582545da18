"""Opening rows that lack some values, under ``nan_policy="partial"``."""

import numpy as np

from .._kernels.csr import Csr
from .._rows.engines import for_incomplete
from .._rows.rows import Rows
from .._statistics.summaries import observed_means
from .metrics import canonical_name
from .parameters import ParameterError


def check_comparable(scale: str | None, metric: str) -> None:
    """Raise unless partial distances can be taken under this scale and metric."""
    if scale == "whiten" or canonical_name(metric) == "cityblock":
        other = "scale='whiten', which mixes the features" if scale == "whiten" else f"metric={metric!r}"
        raise ParameterError("nan_policy", f"cannot be 'partial' with {other}. Use 'omit'.")


def admit_incomplete(rows: Rows) -> Rows:
    """`rows` with the passes that measure each row by the values that it has."""
    if isinstance(rows.values, Csr):
        raise ValueError(
            "Sparse X stores NaN or infinity, which nan_policy='partial' needs dense. Use 'omit'."
        )
    return rows.but(engine=for_incomplete(rows.engine), fill=np.zeros(rows.shape[1]))


def fill_with_means(rows: Rows, names: np.ndarray | None) -> Rows:
    """`rows`, such that one that becomes a centre takes the features' means for the values that it lacks."""
    if rows.fill is None:
        return rows
    means = observed_means(rows)
    if np.isnan(means).any():
        column = int(np.argmax(np.isnan(means)))
        name = column if names is None else repr(names[column])
        raise ValueError(f"Column {name} of X has no values, so the centres can have none. Leave it out.")
    return rows.but(fill=means / rows.space.unit)
