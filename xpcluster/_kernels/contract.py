"""What a pass is given, what it returns, and the set of passes that makes an engine."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from .._xp import Array, merge_pairwise
from .batched_contract import BatchedPasses
from .membership_rule import MembershipRule
from .minibatch_contract import Choice, HartiganStep, Index, Moving, Partition, Pricing, Run, Tally
from .space import Space


class Tile(NamedTuple):
    """Consecutive rows of a block, already in the working space."""

    span: slice  # position within the block
    x: Array  # (rows, d), float32 or float64
    weight: Array | None  # (rows,) in the widest float; 0 for an omitted row


class Block(Protocol):
    """The rows that one task sweeps."""

    start: int  # the position of its first row
    size: int

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        """The rows in order, in tiles small enough for `width` temporary values a row."""


def over_tiles[T](sweep: Callable[[Tile], T], merge: Callable[[T, T], T], width: int) -> Callable[[Block], T]:
    """A pass over a block, from one over a tile."""
    return lambda block: merge_pairwise(map(sweep, block.tiles(width)), merge)


class Sums(NamedTuple):
    """Weighted sums about each centre, in the widest float. Those of two blocks add.

    Summing differences from the centre, not coordinates, keeps them exact at any offset.
    """

    mass: Array  # (k,) sum of w
    offsets: Array  # (k, d) sum of w (x - c); see `array_api.incomplete` for rows that lack values
    squares: Array  # (k, d) sum of w (x - c)^2 if asked for by feature, else (k, 1)
    tallies: Array  # (2,) weight of the rows that changed label, or the noise cluster's mass; doubtful rows

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class Norms(NamedTuple):
    """Centres that each have their own norm, and the rule by which they share a row.

    The squared distance q from x to centre j is ``|(x - centers[j]) @ factors[j]|^2``. Without `penalties`,
    memberships follow the fuzzy rule, and a row's loss is the sum of ``u^m q``. With them, memberships are
    proportional to ``exp(-(q / 2 + penalty) / temperature)``, and the loss is ``-temperature`` times the
    logarithm of the sum of those terms. The arrays have the dtype of the rows.
    """

    centers: Array  # (k, d)
    factors: Array  # (k, d, d), lower triangular; or (k, 1, d), the diagonals of diagonal ones
    m: float  # a step weighs each row by its memberships to this power
    penalties: Array | None = None  # (k,)
    temperature: float = 1.0
    n_sets: int = 1  # a step with penalties takes so many sets of centres in a row, each sharing on its own


class Products(NamedTuple):
    """Sums about centres that have `Norms`, weighted by w u^m, in the widest float. Those of blocks add."""

    mass: Array  # (k,)
    offsets: Array  # (k, d) of x - c
    products: Array  # of (x - c) (x - c)', or its diagonal; in the shape of the factors
    loss: Array  # (n_sets,) of the rows' losses, weighted by w alone

    def plus(self, other: "Products") -> "Products":
        return Products(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class Assignment(NamedTuple):
    """What a hard step makes of one block. The next step may reuse the memory of all but the labels."""

    sums: Sums
    labels: Array  # (rows,) int32
    state: object = None  # what spares the next step work, such as bounds; only its engine looks inside


# A hard step is given the block's last assignment, if there is one, to count the rows that change label.
HardStep = Callable[[Block, Assignment | None], Assignment]


class Step(NamedTuple):
    """How a hard or fuzzy step is to be made."""

    by_feature: bool = False  # keep the squares of each feature apart
    careful: bool = True  # if False, a pass may count doubtful rows in place of waiting to check them


class Mapper(NamedTuple):
    """A pass that gives results for each row of a tile."""

    run: Callable[[Array], tuple[Array, ...]]
    width: int  # temporary values a row


class Engine(NamedTuple):
    """One implementation of every pass. Those in `array_api` are the definitions."""

    name: str
    uses_blas: bool
    temporaries: int  # values that a pass holds for each feature and centre of each row of a tile
    prepare: Callable[[Array, Space, Array | None], Array]
    magnitudes: Callable[[Array, float], Array]
    flaws: Callable[[Array], tuple[Array, ...]]
    extent: Callable[[Tile], tuple[Array, Array]]
    labels: Callable[[Array], Mapper]
    nearest: Callable[[Array], Mapper]
    nearest_few: Callable[[Array, int], Mapper]
    spacing: Callable[[Array], Array]
    distances: Callable[[Array], Mapper]
    memberships: Callable[[Array, MembershipRule], Mapper]
    trial: Callable[[Tile, Array, Array], tuple[Array, Array]]
    pick: Callable[[Array, Array | None, Array], Array]
    hard_step: Callable[[Array, Step], HardStep]
    fuzzy_step: Callable[[Array, MembershipRule, Step], Callable[[Block], Sums]]
    summarize: Callable[[Array, Sums, bool], tuple[Array, Array]]
    # On a mini-batch
    choose: Callable[[Array, Array, Index | None, Pricing | None, float, Run], Choice]
    absorb: Callable[[Array, Array | None, Choice, Moving, Run], tuple[Moving, Tally]]
    # With a norm for each centre
    elliptic_squares: Callable[[Norms], Mapper]
    elliptic_memberships: Callable[[Norms], Mapper]
    elliptic_labels: Callable[[Norms], Mapper]
    elliptic_losses: Callable[[Norms], Mapper]
    elliptic_step: Callable[[Norms], Callable[[Block], Products]]
    # On many problems at once
    batched: BatchedPasses
    # With the labels given
    group_temporaries: int
    group_sums: Callable[[Tile, Array, Array], Array]
    group_products: Callable[[Array, Array | None, Array, int], Array]
    group_distances: Callable[[Array, Array, np.ndarray, bool], Mapper]
    # `choose` and `absorb` in one sweep. It gives None where the two are as quick.
    hartigan_step: Callable[[Array, Array | None, int, Run], HartiganStep | None] | None = None
    # From rows, their weights, k, and whether centres lie on the sphere. Only sparse rows gain by it.
    partition: Callable[[Array, Array | None, int, bool], Partition] | None = None
    step_work: int = 2**20  # the multiply-adds that it makes in the time that the Python of a step takes
    complete: "Engine | None" = None  # in an engine for incomplete rows, the one that it wraps
