"""From a classifier to a finished class map: classify by windows, smooth, sieve, and sum the classes up."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..._images.areas import PixelAreas
from ..._images.sieve import sieve
from ..._images.signatures import Signatures
from ..._images.smoothing import classify, majority
from ..._images.tiles import Box, Tile, map_ahead, tiles, with_margin
from ..._rows.threads import serial_blas, thread_count
from ..._scores.profiles import Profile
from ..sources import Reading, Request, companion
from .scene import Read, Scene
from .scratch import ScratchMap, scratch_map
from .writing import float_layers

_TILE = 2**21  # pixels that the majority filter takes at a time


def has_signatures(k: int, bands: int) -> bool:
    """Whether a covariance matrix for each class, and a number for each pair, are few enough to keep."""
    return k <= 256 and k * bands**2 <= 2**24


class Totals(NamedTuple):
    profile: Profile
    signatures: Signatures | None
    areas: np.ndarray | None

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            self.profile.plus(other.profile),
            self.signatures and other.signatures and self.signatures.plus(other.signatures),
            None if self.areas is None else self.areas + other.areas,
        )


class Thumbnail:
    """Evenly spaced pixels of a part of the scene, in some bands; NaN where they are not valid."""

    def __init__(self, bounds: Box, side: int, bands: list[int]) -> None:
        step = -(-max(each.stop - each.start for each in bounds) // side)
        self.places = [np.arange(each.start, each.stop, step) for each in bounds]
        self.bands = bands
        self.pixels = np.full((*map(len, self.places), len(bands)), np.nan)
        self.labels = np.full(self.pixels.shape[:2], -1)

    def _part(self, window: Box) -> tuple[Box, Any]:
        """Where a window's share goes, and where in the window it is."""
        pairs = list(zip(self.places, window, strict=True))
        part = tuple(slice(*np.searchsorted(places, (each.start, each.stop))) for places, each in pairs)
        return part, np.ix_(
            *(places[span] - each.start for (places, each), span in zip(pairs, part, strict=True))
        )

    def take_pixels(self, window: Box, cube: np.ndarray, valid: np.ndarray) -> None:
        part, picks = self._part(window)
        self.pixels[part] = np.where(valid[picks][..., None], cube[picks][..., self.bands], np.nan)

    def take_labels(self, window: Box, labels: np.ndarray) -> None:
        part, picks = self._part(window)
        self.labels[part] = labels[picks]


class Mapmaker:
    def __init__(
        self, scene: Scene, k: int, reading: Reading, request: Request, thumbnails: list[Thumbnail]
    ) -> None:
        self.scene, self.k, self.reading, self.request = scene, k, reading, request
        self.thumbnails = thumbnails
        self.valid: list[int] = []  # how many pixels of each window have data
        self.areas: PixelAreas | None = scene.grid.pixel_areas() if request.moments else None

    def make(self, classifier: Any, fuzzy: bool, stack: ExitStack) -> tuple[ScratchMap, Totals]:
        """The map, which lasts as long as `stack`. If `fuzzy`, smoothing goes by the memberships."""
        radius, least = self.reading.smooth or 0, self.reading.sieve or 0
        filtered = radius > 0 and not fuzzy
        final = not filtered and least < 2
        classes = self._scratch(stack)
        with serial_blas():
            totals = self._classify(classifier, classes, radius * fuzzy, final)
            if filtered:
                classes = self._majority(classes, self._scratch(stack), radius)
            if least > 1:
                sieve(classes.whole, self.k, least)
            return classes, totals or self._sum_up(classes)

    def _scratch(self, stack: ExitStack) -> ScratchMap:
        folder = self.request.path.parent if self.request.path else self.reading.scratch
        return stack.enter_context(scratch_map(self.scene.shape, self.k, folder))

    def _each[T](self, title: str, task: Callable[[Read, Box], T], windows: list[Box]) -> Iterator[T]:
        with closing(self.scene.each(task, windows)) as results:
            yield from tqdm(results, title, len(windows), unit="window", disable=not self.request.verbose)

    def _classify(self, classifier: Any, classes: ScratchMap, radius: int, final: bool) -> Totals | None:
        """Fill the map, and write memberships and confidence. The classes are summed up if they are final."""
        request, scene = self.request, self.scene
        layers = {
            "memberships": [f"membership_{j + 1}" for j in range(self.k)] * request.memberships,
            "confidence": ["confidence"] * bool(self.reading.confidence),
        }
        soft = any(layers.values())

        def task(read: Read, window: Box) -> tuple[Box, Any, Totals | None]:
            tile = with_margin(window, scene.shape, radius)
            shape = [each.stop - each.start for each in tile.outer]
            values, valid = read(tile.outer)
            cube, valid = values.reshape(*shape, -1), valid.reshape(shape)
            if valid.any():
                labels, shares = classify(classifier, cube, None if valid.all() else valid, radius, soft)
            else:
                labels, shares = np.full(shape, -1, np.int32), np.full((*shape, self.k * soft), np.nan)
            cube, valid, labels = (each[tile.inner] for each in (cube, valid, labels))
            self.valid.append(int(np.count_nonzero(valid)))
            classes.write(window, np.add(labels, 1, dtype=classes.dtype, casting="unsafe"))
            for thumbnail in self.thumbnails:
                thumbnail.take_pixels(window, cube, valid)
            totals = self._totals(window, labels, cube) if final else None
            return window, None if shares is None else shares[tile.inner], totals

        windows, total = scene.windows(self.k if soft or radius else 0), None
        with ExitStack() as stack:
            writers = {
                what: stack.enter_context(
                    float_layers(request.outputs, companion(request.path, what), scene.grid, names, windows)
                )
                for what, names in layers.items()
                if names and request.path
            }
            results = stack.enter_context(closing(self._each("Classifying", task, windows)))  # type: ignore[type-var]
            for window, shares, totals in results:
                total = total.plus(totals) if total and totals else totals
                for what, write in writers.items():
                    top = what == "confidence"
                    write(reduce(np.maximum, np.split(shares, self.k, axis=2)) if top else shares, window)
        return total

    def _majority(self, classes: ScratchMap, result: ScratchMap, radius: int) -> ScratchMap:
        def task(tile: Tile) -> None:
            result.write(tile.core, majority(classes.read(tile.outer), self.k, radius)[tile.inner])

        list(map_ahead(task, tiles(classes.shape, _TILE, radius), thread_count()))
        return result

    def _sum_up(self, classes: ScratchMap) -> Totals:
        def task(read: Read, window: Box) -> Totals:
            labels = np.subtract(classes.read(window), 1, dtype=np.int32)
            return self._totals(window, labels, read(window).values if self.request.moments else labels)

        with closing(self._each("Counting", task, self.scene.windows())) as results:  # type: ignore[type-var]
            return reduce(Totals.plus, results)

    def _totals(self, window: Box, labels: np.ndarray, pixels: np.ndarray) -> Totals:
        """Of one window's final labels."""
        for thumbnail in self.thumbnails:
            thumbnail.take_labels(window, labels)
        areas = self.areas.of_classes(labels, window, self.k) if self.areas else None
        rows, labels = pixels.reshape(labels.size, -1), labels.ravel()
        if not (self.request.moments and has_signatures(self.k, rows.shape[1])):
            return Totals(Profile.of(rows, labels, self.k, self.request.moments), None, areas)
        signatures = Signatures.of(rows, labels, self.k)
        sizes, means, squares = (
            signatures.sizes,
            signatures.means,
            signatures.variances() * signatures.sizes[:, None],
        )
        return Totals(Profile(sizes, len(labels) - int(sizes.sum()), means, squares), signatures, areas)
