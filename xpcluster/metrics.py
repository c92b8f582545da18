"""Scores of a clustering, for arrays of any supported library and for sparse rows.

A row whose label is -1, or whose memberships are NaN, is left out of every score. No score builds an n-by-n
matrix, and all are right at any offset and scale of the data.
"""

import operator
from typing import Any

import numpy as np

from ._kernels.contract import Block
from ._kernels.csr import Csr
from ._rows.rows import Rows
from ._scores import groups, validity
from ._validation.inputs import read_table
from ._validation.labels import check_length, encode, read_labels
from ._validation.metrics import METRICS, canonical_name
from ._validation.parameters import check_integer, check_number, make_generator
from ._validation.partitions import (
    leave_out,
    open_memberships,
    open_partition,
    open_table,
)
from ._xp import Array, like, namespace, on_device_of, take_rows, to_host, true_first, widen

__all__ = [
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "fuzzy_silhouette",
    "matched_accuracy",
    "partition_coefficient",
    "partition_entropy",
    "purity",
    "silhouette_samples",
    "silhouette_score",
    "xie_beni",
]


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Array:
    """Each row's silhouette: from -1, nearer another cluster than its own, to 1, far from all others.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
    metric : str or callable, default="euclidean"
        A metric of `xpcluster.distance.pdist`, with `kwds` as its keywords. ``"sqeuclidean"``, ``"cosine"``
        and ``"correlation"`` take time linear in the rows. Sparse rows take ``"euclidean"``,
        ``"sqeuclidean"``, ``"cityblock"`` and ``"cosine"``. Any other metric of scikit-learn, including
        ``"precomputed"``, is passed to it, and needs X on the host.

    Returns
    -------
    array of shape (n_samples,), of the library and on the device of X; NaN for a row that is left out.
    """
    with open_partition(X, labels, metric) as (rows, codes, k, given):
        xp, listed = rows.xp, groups.members(codes, k)
        values = _silhouettes(rows, listed, metric, kwds)
        ordered = xp.take(values, xp.argsort(listed.indices))
        ranks = xp.cumulative_sum(xp.astype(codes >= 0, xp.int32)) - 1
        result = xp.where(codes >= 0, xp.take(ordered, xp.where(ranks > 0, ranks, 0)), xp.nan)
        return like(xp.astype(result, getattr(xp, min(rows.natural_dtype, rows.space.dtype))), given)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`; higher is better.

    With `sample_size`, it is estimated from about that many rows. Every cluster is sampled, a small one
    more densely than its share, and counts by its true size.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [9], [10], [500]], [0, 0, 1, 1, -1]), 3)
    0.889
    """
    with open_partition(X, labels, metric) as (rows, codes, k, _):
        listed = _sample(codes, k, sample_size, random_state)
        return validity.listed_mean(_silhouettes(rows, listed, metric, kwds), listed)


def calinski_harabasz_score(X: Any, labels: Any) -> float:
    """The variance between clusters over that within them; higher is better.

    As in scikit-learn, it is 1 if every cluster's rows are equal.
    """
    with open_partition(X, labels) as (rows, codes, k, _):
        described = groups.describe(rows, codes, k)
        return validity.calinski_harabasz(described, rows.n_present) if described.scatter.any() else 1.0


def davies_bouldin_score(X: Any, labels: Any) -> float:
    """How much each cluster overlaps the one most like it, on average; lower is better."""
    with open_partition(X, labels) as (rows, codes, k, _):
        return validity.davies_bouldin(groups.describe(rows, codes, k))


def partition_coefficient(memberships: Any) -> float:
    """The mean over the rows of ``sum(u ** 2)``, from 1 / k to 1; higher is crisper.

    `memberships` has shape (n_samples, n_clusters), as ``predict_proba`` returns it.
    """
    with open_memberships(memberships) as (table, as_given):
        return validity.partition_coefficient(table, as_given)


def partition_entropy(memberships: Any) -> float:
    """The mean over the rows of ``-sum(u * ln(u))``, from 0 to ln(k); lower is crisper."""
    with open_memberships(memberships) as (table, as_given):
        return validity.partition_entropy(table, as_given)


def xie_beni(X: Any, memberships: Any, centers: Any, *, m: float = 2.0) -> float:
    """The fuzzy objective a row, over the least squared distance between centres; lower is better.

    Pass a fitted model's ``m_`` as `m`. The score is infinite if two centres coincide.
    """
    check_number("m", m, 1)
    with open_memberships(memberships) as (table, _), open_table(X) as (rows, _):
        (n, d), k, xp = rows.shape, table.shape[1], rows.xp
        check_length("memberships", table.shape[0], n)
        centers = read_table(centers).values
        if k < 2 or tuple(centers.shape) != (k, d):
            raise ValueError(
                f"centers must have shape (n_clusters, n_features) = {(k, d)}, with at least 2 clusters; "
                f"got {tuple(centers.shape)}."
            )
        rows = leave_out(rows, None if table.omitted is None else like(table.omitted, rows.home), X)
        shares, centers = like(table.values, rows.home), rows.transform(centers)
        distances = rows.engine.distances(centers)

        def sweep(block: Block) -> Array:
            summed, own = 0.0, shares[block.start : block.start + block.size, :]
            for span, x, weight in block.tiles(4 * distances.width):
                terms = widen(own[span, :]) ** m * widen(distances.run(x)[0]) ** 2
                summed += xp.sum(terms if weight is None else xp.where(weight[:, None] > 0, terms, 0.0))
            return summed

        return validity.xie_beni(rows, float(to_host(rows.reduce(sweep, operator.add))) / rows.mass, centers)


def fuzzy_silhouette(
    X: Any,
    memberships: Any,
    *,
    alpha: float = 1.0,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean silhouette, with rows between clusters counting less; higher is better.

    Each row goes to its highest membership, and weighs that minus its second, to the power `alpha`
    (Campello and Hruschka). The other parameters are those of `silhouette_score`.
    """
    check_number("alpha", alpha, 0)
    with open_memberships(memberships) as (table, as_given):
        labels, lead = groups.leads(table, as_given)
    with open_partition(X, labels, metric, "memberships") as (rows, codes, k, _):
        listed = _sample(codes, k, sample_size, random_state)
        values = _silhouettes(rows, listed, metric, kwds)
        return validity.listed_mean(values, listed, like(lead, values) ** alpha)


def matched_accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that are right under the best one-to-one matching of clusters to classes.

    Rows whose cluster is -1 are left out. A class may have any name, -1 included.

    Examples
    --------
    >>> matched_accuracy(["cat", "cat", "dog", "dog"], [1, 1, 0, 2])
    0.75
    """
    from scipy.sparse import eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    table = _contingency(labels_true, labels_pred)
    table = table.T.tocsr() if table.shape[0] > table.shape[1] else table
    # The matching must be full, so each row of the table may also take a spare partner, for no gain.
    gains = table.astype(float)
    gains.data += 1
    gains = hstack([gains, eye_array(table.shape[0])], format="csr")
    matched = gains[min_weight_full_bipartite_matching(gains, maximize=True)].sum() - table.shape[0]
    return float(matched / table.sum())


def purity(labels_true: Any, labels_pred: Any) -> float:
    """The share of rows that have the commonest class of their cluster. More clusters tend to raise it.

    Rows are left out as in `matched_accuracy`.

    Examples
    --------
    >>> purity(["cat", "cat", "dog", "dog"], [1, 1, 0, 2])
    1.0
    """
    table = _contingency(labels_true, labels_pred)
    return float(table.max(axis=1).sum() / table.sum())


def _sample(codes: Array, k: int, sample_size: int | None, random_state: Any) -> groups.Members:
    check_integer("sample_size", sample_size, 1, None)
    listed = groups.members(codes, k)
    return listed if sample_size is None else groups.thin(listed, sample_size, make_generator(random_state))


def _silhouettes(rows: Rows, listed: groups.Members, metric: Any, kwds: dict[str, Any]) -> Array:
    metric = canonical_name(metric)
    if callable(metric) or (isinstance(metric, str) and metric in METRICS):
        options = {key: value for key, value in kwds.items() if key not in ("n_jobs", "working_memory")}
        return validity.silhouettes(rows, listed, metric, **options)
    X = rows.values.array if isinstance(rows.values, Csr) else rows.values
    if not isinstance(rows.home, np.ndarray):
        raise ValueError(f"scikit-learn measures metric={metric!r}, so it needs X on the host.")
    from sklearn.metrics import silhouette_samples

    order = np.argsort(listed.indices)
    kept = listed.indices[order]
    if len(kept) < X.shape[0]:
        X = X[np.ix_(kept, kept)] if metric == "precomputed" else X[kept]
    return widen(silhouette_samples(X, listed.codes()[order], metric=metric, **kwds)[np.argsort(order)])


def _contingency(labels_true: Any, labels_pred: Any) -> Any:
    """The number of rows of each cluster and class, as a sparse array on the host."""
    from scipy.sparse import csr_array

    clusters, k = encode(read_labels(labels_pred, "labels_pred"))
    classes, count = encode(read_labels(labels_true, "labels_true"), left_out=None)
    check_length("labels_pred", clusters.shape[0], classes.shape[0])
    if k == 0:
        raise ValueError("Every label of labels_pred is -1, so there is nothing to score.")
    xp = namespace(clusters)
    with on_device_of(clusters):
        wide = like(np.zeros(1, np.int64), clusters).dtype
        cells = xp.astype(clusters, wide) * count + like(classes, clusters, wide)
        if isinstance(cells, np.ndarray) and k * count <= len(cells):  # counting is quicker than sorting
            return csr_array(np.bincount(cells + count, minlength=(k + 1) * count)[count:].reshape(k, count))
        cells = xp.sort(cells)
        last = xp.concat([cells[1:] != cells[:-1], cells[:1] == cells[:1]])
        ends = true_first(last, int(to_host(xp.count_nonzero(last))))
        cells, sizes = to_host(take_rows(cells, ends)), np.diff(to_host(ends), prepend=-1)
    return csr_array((sizes[cells >= 0], np.divmod(cells[cells >= 0], count)), shape=(k, count))
