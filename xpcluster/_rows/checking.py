"""Looking new rows over during the one pass of a prediction, where a pass of its own would cost 15%.

At the first sign of anything but ordinary values the pass raises `Unusual`, and the caller validates the
rows as a fit does before it tries again.
"""

from collections.abc import Iterator

import numpy as np
from array_api_compat import device

from .._kernels.contract import Block, Engine, Tile
from .._kernels.space import Space
from .._xp import Array, home_of, namespace, to_host

# Within these magnitudes, sums of squared differences neither overflow nor underflow.
SAFE = {"float32": (2.0**-38, 2.0**40), "float64": (2.0**-450, 2.0**450)}


class Unusual(Exception):
    """Some rows are not finite, are too large or too tiny to square, or have no direction."""


def _check(x: Array, engine: Engine, space: Space) -> None:
    """Raise unless these rows of the working space are ordinary."""
    tiny, huge = SAFE[space.dtype]
    largest, nonzero, too_tiny = to_host(engine.magnitudes(x, tiny)).tolist()
    if not largest <= huge or 8 * too_tiny > nonzero:
        raise Unusual
    if space.normalizes:
        xp = namespace(home := home_of(x))
        origin = xp.zeros((1, x.shape[1]), dtype=x.dtype, device=device(home))
        if to_host(xp.min(engine.nearest(origin).run(x)[1])) < 0.999:
            raise Unusual


class CheckedBlock:
    """A block that checks each tile on its way to a pass, while it is in cache."""

    def __init__(self, block: Block, engine: Engine, space: Space, n_features: int) -> None:
        self.start, self.size = block.start, block.size
        self._block, self._engine, self._space = block, engine, space
        self._width = max(1, engine.temporaries) * n_features

    def tiles(self, width: int = 0) -> Iterator[Tile]:
        tiles = self._block.tiles(max(width, self._width))
        for tile in tiles if self._space.plain else _quietly(tiles):
            _check(tile.x, self._engine, self._space)
            yield tile


def _quietly(tiles: Iterator[Tile]) -> Iterator[Tile]:
    """NumPy would warn as it maps infinite rows."""
    while True:
        with np.errstate(all="ignore"):
            tile = next(tiles, None)
        if tile is None:
            return
        yield tile
