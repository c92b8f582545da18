"""The scores by name, for comparing the partitions of one set of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._kernels.contract import Mapper
from .._rows.rows import Rows
from .._xp import Array
from . import groups, validity
from .merit import BicScorer


class FuzzyFit(NamedTuple):
    """What the fuzzy scores need of a fit."""

    memberships: Mapper
    centers: Array
    mean_objective: float  # for each unit of weight


@dataclass
class Partition:
    """Labelled rows, and what several scores share."""

    rows: Rows
    codes: Array  # from 0 to k - 1; -1 for an absent row
    k: int
    metric: Any  # of the silhouette: a canonical name or a function
    sample_size: int | None  # of the silhouette
    seed: int  # of that sample
    scorer: Callable[[], BicScorer]  # of these rows; it takes passes to make, so partitions share one
    means: Array | None = None  # of the groups, if they are known
    fuzzy: FuzzyFit | None = None

    @cached_property
    def described(self) -> groups.Groups:
        return groups.describe(self.rows, self.codes, self.k, self.means)

    @cached_property
    def silhouettes(self) -> tuple[Array, groups.Members]:
        listed = groups.members(self.codes, self.k)
        if self.sample_size is not None:
            listed = groups.thin(listed, self.sample_size, np.random.default_rng(self.seed))
        return validity.silhouettes(self.rows, listed, self.metric), listed

    @property
    def memberships(self) -> Mapper:
        assert self.fuzzy is not None
        return self.fuzzy.memberships

    def score(self, name: str) -> float:
        """NaN where the score is undefined: most need two clusters, and more rows than clusters."""
        defined = name == "merit" or 1 < np.count_nonzero(self.described.mass) < self.rows.n_present
        return SCORES[name].measure(self) if defined else math.nan


def _merit(p: Partition) -> float:
    return p.scorer().of_groups(p.described, p.codes)


def _calinski_harabasz(p: Partition) -> float:
    # Weights count rows, unless they are too small to.
    return validity.calinski_harabasz(p.described, max(p.rows.mass * p.rows.weight_unit, p.rows.n_present))


def _fuzzy_silhouette(p: Partition) -> float:
    return validity.listed_mean(*p.silhouettes, p.rows.weight, groups.leads(p.rows, p.memberships)[1])


def _xie_beni(p: Partition) -> float:
    assert p.fuzzy is not None
    return validity.xie_beni(p.rows, p.fuzzy.mean_objective, p.fuzzy.centers)


class Score(NamedTuple):
    measure: Callable[[Partition], float]
    best: str  # "highest" or "lowest"
    fuzzy: bool = False  # whether it needs memberships


SCORES = {
    "merit": Score(_merit, "highest"),
    "calinski_harabasz": Score(_calinski_harabasz, "highest"),
    "davies_bouldin": Score(lambda p: validity.davies_bouldin(p.described), "lowest"),
    "silhouette": Score(lambda p: validity.listed_mean(*p.silhouettes, p.rows.weight), "highest"),
    "xie_beni": Score(_xie_beni, "lowest", True),
    "partition_coefficient": Score(
        lambda p: validity.partition_coefficient(p.rows, p.memberships), "highest", True
    ),
    "partition_entropy": Score(lambda p: validity.partition_entropy(p.rows, p.memberships), "lowest", True),
    "fuzzy_silhouette": Score(_fuzzy_silhouette, "highest", True),
}
