"""The ISODATA estimators, hard and fuzzy."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from .._centroid.cmeans import distinctness_probe
from .._centroid.fuzzifier import search_m
from .._centroid.isodata import Fuzziness, Rule, isodata, rule_near_hint
from .._centroid.isodata_auto import CRITERIA, Path, search
from .._centroid.records import Solution, Stopping
from .._rows.rows import Rows
from .._scores.merit import BicScorer
from .._statistics.sampling import coreset
from .._validation.caller import warn
from .._validation.parameters import check_choice, check_integer, check_number
from .._xp import Array
from .base import CenterEstimator
from .fuzzy import FuzzyEstimator


class Reshaping(CenterEstimator):
    """What the estimators that split, merge and drop clusters share."""

    _fitted: ClassVar[Mapping[str, type | str]] = {"events_": list}

    min_clusters: int | None
    max_clusters: int | None
    min_size: float
    max_std: float | str
    min_distance: float | str
    max_merges: int
    criterion: str

    def _check_parameters(self) -> None:
        check_integer("max_clusters", self.max_clusters, 1, None)
        super()._check_parameters()
        check_integer("min_clusters", self.min_clusters, 1, None)
        if not (self.min_clusters or 1) <= self.n_clusters <= self._most_clusters():
            raise ValueError(
                f"n_clusters={self.n_clusters} must lie between min_clusters={self.min_clusters} and "
                f"max_clusters={self.max_clusters}."
            )
        check_number("min_size", self.min_size, 0)
        check_number("max_std", self.max_std, 0, "auto")
        check_number("min_distance", self.min_distance, 0, "auto")
        check_integer("max_merges", self.max_merges, 0)
        check_choice("criterion", self.criterion, (*CRITERIA, "hint"))

    def _most_clusters(self) -> int:
        return int(self.max_clusters or 2 * self.n_clusters)

    def _thresholds(self) -> tuple[float, float] | None:
        """`max_std` and `min_distance`, or None if both are "auto"."""
        max_std, min_distance = self.max_std, self.min_distance
        # Past a ratio of about 1.6, the halves of a split cluster would merge again.
        if isinstance(max_std, str):
            return None if isinstance(min_distance, str) else (min_distance / 1.5, min_distance)
        return max_std, 1.5 * max_std if isinstance(min_distance, str) else min_distance

    def _rule(self, rows: Rows) -> Rule:
        max_std, min_distance = self._thresholds() or (np.inf, 0.0)
        return Rule(
            hint=self.n_clusters,
            min_clusters=self.min_clusters or min(2, self.n_clusters),
            max_clusters=min(self._most_clusters(), rows.n_present),
            min_size=self.min_size / rows.weight_unit * rows.fraction,
            row_size=min(1 / rows.weight_unit, rows.mass / rows.n_present),
            max_std=max_std / rows.space.length,
            min_distance=min_distance / rows.space.length,
            max_merges=self.max_merges,
        )

    def _plan(
        self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator
    ) -> tuple[Rule, Path | None]:
        """The rule; and unless thresholds are to decide, the changes that the criterion has chosen."""
        rule = self._rule(rows)
        if self._thresholds():
            return rule, None
        if self.criterion != "hint":
            return rule, search(rows, start, rule, stopping.max_iter - 1, rng, self.criterion)
        leeway = max(1, rule.hint // 4)
        rule = rule._replace(
            min_clusters=self.min_clusters or max(rule.min_clusters, rule.hint - leeway),
            max_clusters=min(rule.max_clusters, self.max_clusters or rule.hint + leeway),
        )
        return rule_near_hint(rows, start, rule), None

    def _warn_about(self, solution: Solution, rows: Rows, rng: np.random.Generator) -> None:
        super()._warn_about(solution, rows, rng)
        if solution.cycled and self._thresholds():
            warn(
                "max_std gave way: some clusters are wider, because their halves would be closer than "
                "min_distance or smaller than min_size. Raise max_std, or lower those.",
                self._convergence_warning,
            )

    def _rank(self, solution: Solution, rows: Rows) -> Any:
        # The objective alone would always favour more clusters.
        sample = coreset(rows, max(4096, 100 * self._most_clusters()), np.random.default_rng(0))
        return solution.collapsed, -BicScorer(sample).of_centers(solution.clusters.centers)

    def _describe(self, solution: Solution, rows: Rows) -> dict[str, Any]:
        events = [event._replace(size=event.size * rows.weight_unit) for event in solution.events]
        own = {"n_clusters_": len(solution.clusters.mass), "events_": events}
        return super()._describe(solution, rows) | own


class ISODATA(Reshaping):
    """ISODATA: k-means that also splits, merges and drops clusters, and so finds their number.

    Takes the parameters of `KMeans`, and these.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters to start from, and a hint of the number to end with.
    min_clusters : int, optional
        A hard lower limit. The default is 2, or 1 if `n_clusters` is 1.
    max_clusters : int, optional
        A hard upper limit. The default is twice `n_clusters`.
    min_size : float, default=0
        Drop clusters with fewer rows, counted by weight. Empty clusters are always dropped.
    max_std : float or "auto", default="auto"
        Split a cluster whose deviation along some feature is larger.
    min_distance : float or "auto", default="auto"
        Merge clusters whose centres are closer. Both thresholds are in the units that `scale` and
        `metric` leave. If both are ``"auto"``, `criterion` decides; if one is, it follows from
        ``min_distance = 1.5 * max_std``.
    max_merges : int, default=2
        The most pairs to merge in one iteration.
    criterion : {"groups", "merit", "hint"}, default="groups"
        What settles the number of clusters if both thresholds are ``"auto"``. ``"groups"`` counts groups of
        any shape, and ``"merit"`` counts Gaussians. ``"hint"`` is for continuous data such as a scene: it
        takes the thresholds from the data, and ends within a quarter of `n_clusters` unless limits are given.

    Attributes
    ----------
    n_clusters_ : int
        The number of clusters found.
    events_ : list of named tuples (iteration, kind, size, n_clusters)
        Each ``"split"``, ``"merge"`` and ``"drop"``, with the weight of the rows involved and the number
        of clusters after it.

    Examples
    --------
    >>> import numpy as np, xpcluster as xc
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 12 * rng.integers(3, size=(600, 1))
    >>> xc.ISODATA(6, random_state=0).fit(X).n_clusters_
    3
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        min_size: float = 0,
        max_std: float | str = "auto",
        min_distance: float | str = "auto",
        max_merges: int = 2,
        criterion: str = "groups",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        stop_on: str = "centers",
        metric: str = "euclidean",
        scale: str | None = None,
        max_samples: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.min_size = min_size
        self.max_std = max_std
        self.min_distance = min_distance
        self.max_merges = max_merges
        self.criterion = criterion
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.stop_on = stop_on
        self.metric = metric
        self.scale = scale
        self.max_samples = max_samples
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        rule, path = self._plan(rows, start, stopping, rng)
        return isodata(rows, start, rule, stopping) if path is None else path.converge(rows, rule, stopping)


class FuzzyISODATA(Reshaping, FuzzyEstimator):
    """Fuzzy c-means that also splits, merges and drops clusters, and so finds their number.

    Takes the parameters of `ISODATA` and of `FuzzyCMeans`, and has the attributes of both. Older texts use
    this name for plain fuzzy c-means.

    The thresholds apply to sizes and deviations weighted by ``membership ** m``, with the sizes scaled to
    sum to the weight of the rows. If both thresholds are ``"auto"``, each change is judged with the rows
    given to their nearest centres, as in `ISODATA`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 2)) + 12 * rng.integers(3, size=(600, 1))
    >>> FuzzyISODATA(6, random_state=0).fit(X).predict_proba(X).shape
    (600, 3)
    """

    _fitted: ClassVar[Mapping[str, type | str]] = {"m_": float, "events_": list}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        accelerate: bool = True,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        min_size: float = 0,
        max_std: float | str = "auto",
        min_distance: float | str = "auto",
        max_merges: int = 2,
        criterion: str = "groups",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-9,
        stop_on: str = "centers",
        metric: str = "euclidean",
        scale: str | None = None,
        max_samples: int | None = None,
        nan_policy: str = "raise",
        device: str | None = None,
        engine: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.accelerate = accelerate
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.min_size = min_size
        self.max_std = max_std
        self.min_distance = min_distance
        self.max_merges = max_merges
        self.criterion = criterion
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.stop_on = stop_on
        self.metric = metric
        self.scale = scale
        self.max_samples = max_samples
        self.nan_policy = nan_policy
        self.device = device
        self.engine = engine
        self.random_state = random_state
        self.verbose = verbose

    def _solve(self, rows: Rows, start: Array, stopping: Stopping, rng: np.random.Generator) -> Solution:
        rule, path = self._plan(rows, start, stopping, rng)

        def run(m: float) -> Solution:
            fuzzy = Fuzziness(m, self.accelerate)
            if path is None:
                return isodata(rows, start, rule, stopping, fuzzy)
            return path.converge(rows, rule, stopping, fuzzy)

        promising = distinctness_probe(rows, start if path is None else path.clusters.centers, rng)
        return search_m(rows, self._candidate_ms(), promising, run)
