"""From the rows, labels and memberships that users pass to what scores are computed on."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .._kernels.contract import Mapper, Tile, over_tiles
from .._rows.engines import open_rows
from .._rows.rows import Rows
from .._rows.threads import serial_blas
from .._xp import Array, like, on_device_of, row_sums, to_host
from . import validate
from .features import feature_names
from .inputs import read_source, read_table
from .labels import check_length, encode, read_labels
from .metrics import canonical_name


@contextmanager
def open_table(X: Any, sparse: bool = True) -> Iterator[tuple[Rows, Array]]:
    """The rows of X without its masked ones, and an array of the kind that results for X are."""
    table = read_source(X) if sparse and hasattr(X, "tocsr") else read_table(X)
    rows = open_rows(table.values, None, "auto")
    with on_device_of(rows.home):
        yield rows if table.masked is None else validate.omit(rows, table.masked), table.home


def leave_out(rows: Rows, left_out: Array | None, X: Any) -> Rows:
    """The rows without those `left_out`, checked to be finite, in a space whose squares are safe."""
    if left_out is not None and to_host(rows.xp.any(left_out)):
        rows = validate.omit(rows, left_out)
    return validate.choose_precision(*validate.check_finite(rows, None, feature_names(X)))


@contextmanager
def open_partition(
    X: Any, labels: Any, metric: Any = "euclidean", name: str = "labels", scorable: bool = True
) -> Iterator[tuple[Rows, Array, int, Array]]:
    """The rows in the space of `metric`, their codes, the number of clusters, and a model for results."""
    codes, k = encode(read_labels(labels, name))
    with open_table(X) as (rows, given):
        check_length(name, codes.shape[0], rows.shape[0])
        codes, masked = like(codes, rows.home), rows.omitted is not None
        rows = leave_out(replace(rows, n_clusters=max(1, min(k, 32))), codes < 0, X)
        if (metric := canonical_name(metric)) in ("cosine", "correlation"):
            validate.check_space(rows, None, metric)
            rows = validate.omit_directionless(replace(rows, space=replace(rows.space, metric=metric)))
            masked = True
        if masked and rows.omitted is not None:
            codes, k = encode(rows.xp.where(rows.omitted, -1, codes))
        if scorable and not 1 < k < rows.n_present:
            raise ValueError(
                f"Number of labels is {k}. Valid values are 2 to n_samples - 1 (inclusive), and there are "
                f"{rows.n_present} rows, not counting those labelled -1."
            )
        yield rows, codes, k, given


@contextmanager
def open_memberships(memberships: Any) -> Iterator[tuple[Rows, Mapper]]:
    """Memberships as rows of their own, without those that are NaN, and the pass that reads them."""
    with open_table(memberships, sparse=False) as (rows, _):
        xp, rows = rows.xp, validate.check_finite(rows, "omit", None)[0]
        as_given = Mapper(lambda x: (x,), rows.shape[1])
        if rows.n_present == 0:
            raise ValueError("Every row of memberships is NaN, so there is nothing to score.")

        def is_sound(tile: Tile) -> Array:
            errors = xp.abs(row_sums(tile.x) - 1)
            errors = errors if tile.weight is None else xp.where(tile.weight > 0, errors, 0.0)
            return (xp.min(tile.x) >= 0) & (xp.max(errors) <= 0.02)

        with serial_blas():
            sound = rows.reduce(over_tiles(is_sound, operator.and_, 2 * rows.shape[1]), operator.and_)
        if not to_host(sound):
            raise ValueError(
                "memberships must have shape (n_samples, n_clusters), with no negative value and each row "
                f"summing to 1; got shape {rows.shape}. If the clusters are in the rows, pass memberships.T."
            )
        yield rows, as_given
