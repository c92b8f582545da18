"""The hierarchical estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from .._centroid.numbering import stable_order
from .._pairwise import trees
from .._pairwise.delegated import DelegatedMetric, is_delegated
from .._pairwise.linkage import cut, means
from .._validation.metrics import read_metric
from .._validation.parameters import check_integer, check_number
from .._xp import like, widen
from .pairwise import Opened, PairwiseEstimator, check_enough


class AgglomerativeClustering(ClusterMixin, PairwiseEstimator):
    """Merge the two closest clusters, again and again, and cut the tree that results.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        A metric of `xpcluster.distance.pdist`; or ``"precomputed"``, if X is the square table of distances.
    linkage : {"ward", "single", "complete", "average", "weighted", "centroid", "median"}, default="ward"
    distance_threshold : float, optional
        Stop at the first merge whose distance is at least this.
    nan_policy : {"raise", "omit"}, default="raise"
        ``"omit"`` gives rows with NaN or infinity the label -1. Masked rows are always omitted.
    device : {None, "cpu", "cuda", "cuda:N", "auto"}, default=None
        Where to compute; None is where X is. Results always come back to where X is.
    engine : {"auto", "array-api"}, default="auto"
        ``"array-api"`` uses no fused kernels.
    verbose : bool, optional
        Show a progress bar. By default one appears after two seconds, in a terminal or a notebook.
    memory, compute_full_tree, compute_distances : ignored
        They let code for scikit-learn run unchanged. The whole tree is always built, with its distances.
    connectivity : None
        Merges cannot be confined to a graph, so anything else is refused.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        Clusters are numbered by the sum of their mean's coordinates; under ``"precomputed"``, by first row.
    n_clusters_ : int
    linkage_matrix_ : array of shape (n_leaves_ - 1, 4)
        The whole tree, for `xpcluster.hierarchy` and `xpcluster.plot.dendrogram`.
    children_, distances_ : arrays of shape (n_leaves_ - 1, 2) and (n_leaves_ - 1,)
        The same tree in scikit-learn's form.
    n_leaves_ : int
        The leaves are the rows that were not omitted, in their order.
    n_connected_components_ : int
        Always 1.
    engine_ : str
    n_features_in_ : int
    feature_names_in_ : array of str

    Examples
    --------
    >>> AgglomerativeClustering(2).fit_predict([[9.0], [0.0], [1.0], [8.0]]).tolist()
    [1, 0, 0, 1]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        verbose: bool | None = None,
        memory: Any = None,
        connectivity: None = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.verbose = verbose
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it. If this raises, the estimator is left as it was."""
        self._check_parameters()
        metric = read_metric(self.metric, "precomputed")
        method = trees.read_method(self.linkage, metric, "linkage")
        with self._open(X) as opened:
            self._check_enough(opened)
            if metric == "precomputed":
                matrix = trees.tree_of_square(opened.values, method, opened.executor)
            elif is_delegated(metric):
                matrix = trees.tree_of_delegated(
                    opened.values, DelegatedMetric(metric, {}), method, opened.executor
                )
            else:
                opened, fitted, x = self._fit_points(opened, metric, {})
                self._check_enough(opened)
                matrix = trees.tree_of_points(x, fitted, method, opened.executor)
            k = self._count(matrix[:, 2])
            labels = cut(matrix, k)
            if metric != "precomputed":
                centers = means(widen(opened.values) / 2, labels, np.ones(len(labels)))  # cannot overflow
                labels = np.argsort(stable_order(centers))[labels]

        self.labels_ = opened.for_every_row(labels.astype(np.int32), -1)
        self.linkage_matrix_ = like(matrix, opened.given)
        self.distances_ = like(matrix[:, 2], opened.given)
        self.children_ = like(matrix[:, :2].astype(np.int64), opened.given)
        self.n_clusters_ = k
        self.n_leaves_ = len(labels)
        self.n_connected_components_ = 1
        self._store_features(opened)
        return self

    def _count(self, heights: np.ndarray) -> int:
        if self.n_clusters is not None:
            return int(self.n_clusters)
        return 1 + int(np.count_nonzero(np.maximum.accumulate(heights) >= self.distance_threshold))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_clusters", self.n_clusters, 1, None)
        check_number("distance_threshold", self.distance_threshold, 0, None)
        if self.connectivity is not None:
            raise ValueError(
                "connectivity must be None. scikit-learn's AgglomerativeClustering takes a graph."
            )
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Give either n_clusters or distance_threshold, and set the other to None.")

    def _check_enough(self, opened: Opened) -> None:
        check_enough(opened)
        if (self.n_clusters or 0) > len(opened.present):
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the number of rows, "
                f"n_samples={len(opened.present)}. Ask for fewer clusters or give more rows."
            )
