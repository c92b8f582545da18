"""What a pass is given, what it returns, and the set of passes that makes an engine."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

from .._xp import Array, merge_pairwise
from .space import Space

T = TypeVar("T")


class Tile(NamedTuple):
    """Consecutive rows of a block, already in the working space."""

    span: slice  # position within the block
    x: Array  # (rows, d), float32 or float64
    weight: Array | None  # (rows,) in the widest float; 0 for an omitted row


class Block(Protocol):
    """The rows that one task sweeps."""

    start: int  # the position of its first row
    size: int
    memo: dict[str, Any]  # kept from one pass to the next; a pass must also work when it is empty

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        """The rows in order, in tiles small enough for `width` temporary values a row."""


def over_tiles(sweep: Callable[[Tile], T], merge: Callable[[T, T], T], width: int) -> Callable[[Block], T]:
    """A pass over a block, from one over a tile."""
    return lambda block: merge_pairwise(map(sweep, block.tiles(width)), merge)


class Sums(NamedTuple):
    """Weighted sums about each centre, in the widest float. Those of two blocks add.

    Summing differences from the centre, not coordinates, keeps them exact at any offset.
    """

    mass: Array  # (k,) sum of w
    offsets: Array  # (k, d) sum of w (x - c)
    squares: Array  # (k, d) sum of w (x - c)^2 if asked for by feature, else (k, 1)
    tallies: Array  # (2,) weight of the rows that changed label; count of doubtful rows

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


class Step(NamedTuple):
    """How a hard or fuzzy step is to be made."""

    by_feature: bool = False  # keep the squares of each feature apart
    careful: bool = True  # if False, a pass may count doubtful rows in place of waiting to check them


class Mapper(NamedTuple):
    """A pass that gives results for each row of a tile."""

    run: Callable[[Array], tuple[Array, ...]]
    width: int  # temporary values a row


class Engine(NamedTuple):
    """One implementation of every pass. `portable` documents them."""

    name: str
    uses_blas: bool
    temporaries: int  # values that a pass holds for each feature and centre of each row of a tile
    prepare: Callable[[Array, Space, Array | None], Array]
    magnitudes: Callable[[Array, float], Array]
    flaws: Callable[[Array], tuple[Array, ...]]
    extent: Callable[[Tile], tuple[Array, Array]]
    labels: Callable[[Array], Mapper]
    nearest: Callable[[Array], Mapper]
    two_nearest: Callable[[Array], Mapper]
    spacing: Callable[[Array], Array]
    distances: Callable[[Array], Mapper]
    memberships: Callable[[Array, float], Mapper]
    trial: Callable[[Tile, Array, Array], tuple[Array, Array]]
    pick: Callable[[Array, Array | None, Array], Array]
    hard_step: Callable[[Array, Step], Callable[[Block], Sums]]
    fuzzy_step: Callable[[Array, float, Step], Callable[[Block], Sums]]
    summarize: Callable[[Array, Sums, bool], tuple[Array, Array]]
