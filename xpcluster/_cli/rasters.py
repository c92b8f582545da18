"""A raster as a source. It is read by windows, twice: for a sample to fit, and to classify every pixel."""

import errno
import math
import shutil
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window
from tqdm import tqdm

from .._colors import colors
from .._rows.threads import one_thread, thread_count
from .profiles import Profile
from .sources import Clustering, Reading, Request, Source, distinct

T = TypeVar("T")

_SAMPLE = 500_000  # pixels to fit on
_WINDOW = 2**22  # values in a window
_OVERVIEW = 800  # pixels along the longer side
_MOST_CLASSES = 2**16 - 1  # a colour table has no more entries


class RasterSource(Source):
    unit, feature, first = "pixel", "band", 1
    writes = (".tif", ".tiff")
    direct = False  # whether GDAL may read past its cache; for strips it would then overlook a missing end

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        with _gdal(), self._open() as scene:
            self.named = any(scene.descriptions)
            names = distinct([text or f"band_{j + 1}" for j, text in enumerate(scene.descriptions)])
            alpha = [kind == ColorInterp.alpha for kind in scene.colorinterp]
            chosen = self._choose(names, reading, lambda j: "transparency" if alpha[j] else None)
            if any(scene.dtypes[j].startswith("complex") for j in chosen):
                raise ValueError(f"{path} holds complex numbers. Cluster their amplitude instead.")
            if any(scene.colorinterp[j] == ColorInterp.palette for j in chosen):
                raise ValueError(
                    f"{path} holds positions in a colour table, not measurements. To cluster its colours, "
                    "expand it first, as with gdal_translate -expand rgb."
                )
            self.bands = [j + 1 for j in chosen]
            self.dtype = np.result_type(*(scene.dtypes[j] for j in chosen))
            self.shape, self.block = scene.shape, scene.block_shapes[chosen[0]]
            self.direct = scene.driver == "GTiff" and self.block[1] < scene.width
            self.files = [Path(name) for name in scene.files]
            self._find_masks(scene, reading)
            self._find_place(scene)
        self.X = np.empty((0, len(chosen)), self.dtype)
        if reading.wants_sample:
            self._sample(reading.max_samples or min(_SAMPLE, 2**26 // len(chosen)), reading.seed)

    def _open(self) -> Any:
        with _reading(self.path), rasterio.Env(GTIFF_DIRECT_IO=self.direct):
            return rasterio.open(self.path.absolute())

    def _find_masks(self, scene: Any, reading: Reading) -> None:
        try:
            extra = [float(text) for text in reading.missing]
        except ValueError:
            raise ValueError(f"--missing takes numbers for a raster; got {list(reading.missing)}.") from None
        self.nodata: dict[Any, list[int]] = {}  # each value that marks a missing pixel, and in which bands
        for j, band in enumerate(self.bands):
            for value in (scene.nodatavals[band - 1], *extra):
                if _can_hold(np.dtype(scene.dtypes[band - 1]), value):
                    self.nodata.setdefault(np.dtype(scene.dtypes[band - 1]).type(value), []).append(j)
        flags = {band: set(scene.mask_flag_enums[band - 1]) for band in self.bands}
        masked = [
            band for band, kinds in flags.items() if kinds not in ({MaskFlags.all_valid}, {MaskFlags.nodata})
        ]
        self.masked = masked[:1] if all(MaskFlags.per_dataset in flags[band] for band in masked) else masked
        # GDAL takes transparency for a mask only beside one or three bands, and when there is no nodata.
        kinds = enumerate(scene.colorinterp, 1)
        self.alpha = [band for band, kind in kinds if kind == ColorInterp.alpha and band not in self.bands]

    def _find_place(self, scene: Any) -> None:
        points, crs = scene.gcps
        self.place = {"crs": scene.crs, "transform": None if scene.transform.is_identity else scene.transform}
        if points and self.place["transform"] is None:
            self.place = {"crs": crs, "gcps": points}
        self.place["rpcs"] = scene.rpcs
        self.anchor = scene.tags().get("AREA_OR_POINT", "Area")
        if scene.crs and scene.crs.is_projected and not scene.transform.is_identity:
            self.cell_area = abs(scene.transform.determinant) * (scene.crs.linear_units_factor[1] / 1000) ** 2

    # Reading

    def _window_shape(self, depth: int) -> tuple[int, int]:
        """Whole blocks of the scene, with about `_WINDOW` values at `depth` values a pixel."""
        (rows, columns), pixels = self.block, _WINDOW // max(depth, 4)
        if columns >= self.shape[1]:  # strips
            fitting = max(1, pixels // self.shape[1])
            return min(fitting // rows * rows or fitting, self.shape[0]), self.shape[1]
        rows, columns = (min(-(-side // 16) * 16, 1024) for side in self.block)  # as a TIFF's tiles must be
        while rows * columns > 4 * pixels and rows % 32 == 0:
            rows //= 2
        return rows, columns * max(1, pixels // (rows * columns))

    def _windows(self, depth: int) -> list[Window]:
        (rows, columns), (height, width) = self._window_shape(depth), self.shape
        return [
            Window(left, top, min(columns, width - left), min(rows, height - top))
            for top in range(0, height, rows)
            for left in range(0, width, columns)
        ]

    def _read(
        self, scene: Any, window: Window, picks: Any = slice(None)
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The valid ones among some of a window's pixels, as rows; and which they are, unless all."""
        cube = np.empty((window.height, window.width, len(self.bands)), self.dtype)
        with _reading(self.path):
            if len({scene.dtypes[band - 1] for band in self.bands}) == 1:
                scene.read(self.bands, window=window, out=cube.transpose(2, 0, 1))
            else:
                for j, band in enumerate(self.bands):
                    cube[..., j] = scene.read(band, window=window)
            masks = [scene.read_masks(band, window=window) for band in self.masked]
            masks += [scene.read(band, window=window) for band in self.alpha]
        pixels = cube.reshape(-1, len(self.bands))[picks]
        invalid = np.zeros(len(pixels), bool)
        for mask in masks:
            invalid |= mask.ravel()[picks] == 0
        if self.dtype.kind == "f" and not (finite := np.isfinite(pixels)).all():
            invalid |= ~finite.all(axis=1)
        for value, bands in self.nodata.items():
            if (equal := pixels == value).any():
                for j in bands:
                    invalid |= equal[:, j]
        return (pixels.compress(~invalid, axis=0), ~invalid) if invalid.any() else (pixels, None)

    def _each(self, windows: list[Window], task: Callable[[Any, Window], T]) -> Iterator[T]:
        """The task's result for each window, in order. Threads work ahead, each on a handle of its own."""
        count = min(thread_count(), len(windows), 8)
        handles: SimpleQueue[Any] = SimpleQueue()

        def run(window: Window) -> T:
            scene = handles.get()
            try:
                with one_thread() if count > 1 else nullcontext():
                    return task(scene, window)
            finally:
                handles.put(scene)

        with ExitStack() as stack:
            for _ in range(count):
                handles.put(stack.enter_context(closing(self._open())))
            pool = ThreadPoolExecutor(count)
            stack.callback(pool.shutdown, cancel_futures=True)
            pending: deque[Future[T]] = deque()
            for window in windows:
                pending.append(pool.submit(run, window))
                if len(pending) > count + 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _sample(self, size: int, seed: int) -> None:
        """Set X to at most `size` valid pixels, drawn evenly from the whole scene."""

        def draw(scene: Any, window: Window) -> np.ndarray:
            rng, count = (
                np.random.default_rng([seed, window.row_off, window.col_off]),
                window.width * window.height,
            )
            picks = (
                slice(None)
                if rate == 1
                else np.sort(rng.choice(count, math.ceil(rate * count), replace=False))
            )
            return self._read(scene, window, picks)[0]

        windows, rate = self._windows(len(self.bands)), min(1.0, 2 * size / math.prod(self.shape))
        with _gdal():
            X = np.concatenate(list(self._each(windows, draw)))
            if rate < 1 and len(X) < size / 2:  # most of the scene is nodata
                rate = min(1.0, rate * size / max(len(X), 1))
                X = np.concatenate(list(self._each(windows, draw)))
        if not len(X):
            raise ValueError(
                f"{self.path} has no pixel with data in all of its bands. Choose some with --bands."
            )
        self.sampled = rate < 1 or len(X) > size
        self.X = X[np.sort(np.random.default_rng(seed).permutation(len(X))[:size])] if len(X) > size else X

    # Writing

    def check_output(self, path: Path, k: int) -> None:
        if path.exists() and any(each.exists() and path.samefile(each) for each in self.files):
            raise ValueError(f"{path} is part of {self.path}, and is never overwritten. Name another output.")

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        k, model = clustering.k, clustering.model
        if k > _MOST_CLASSES:
            raise ValueError(f"A class map holds at most {_MOST_CLASSES:,} classes; got {k:,}.")
        dtype = np.uint8 if k < 256 else np.uint16

        def classify(scene: Any, window: Window) -> tuple[Profile, list[np.ndarray]]:
            pixels, valid = self._read(scene, window)
            labels = model.predict(pixels) if len(pixels) else np.empty(0, np.int32)
            profile = Profile.of(pixels, labels, k, request.moments)
            profile.omitted += window.width * window.height - len(pixels)
            layers = [_lay_out(np.add(labels, 1, dtype=dtype, casting="unsafe")[:, None], valid, 0, window)]
            if request.memberships:
                shares = model.predict_proba(pixels) if len(pixels) else np.empty((0, k))
                layers.append(_lay_out(shares.astype(np.float32, copy=False), valid, np.nan, window))
            return profile, layers

        depth = max(len(self.bands), k * request.memberships)
        windows, total, writers = self._windows(depth), Profile(np.zeros(k, np.int64), 0), []
        step = -(-max(self.shape) // _OVERVIEW)
        self.overview = np.zeros([-(-side // step) for side in self.shape], dtype)
        with _gdal(), ExitStack() as stack:
            if request.path:
                writers.append(stack.enter_context(self._writer(request, request.path, depth, 1, dtype, k)))
                if request.memberships and (path := self.memberships_path(request.path)):
                    writers.append(stack.enter_context(self._writer(request, path, depth, k, np.float32, k)))
            results = stack.enter_context(closing(self._each(windows, classify)))  # type: ignore[type-var]
            bar = stack.enter_context(
                tqdm(windows, desc="Classifying", unit="window", disable=not request.verbose)
            )
            for window, (profile, layers) in zip(bar, results, strict=True):
                total = total.plus(profile)
                top, left = -(-window.row_off // step), -(-window.col_off // step)
                part = layers[0][0, -window.row_off % step :: step, -window.col_off % step :: step]
                self.overview[top : top + part.shape[0], left : left + part.shape[1]] = part
                for write, layer in zip(writers, layers, strict=False):
                    write(layer, window)
        return total

    @contextmanager
    def _writer(
        self, request: Request, path: Path, depth: int, count: int, dtype: Any, k: int
    ) -> Iterator[Callable[[np.ndarray, Window], None]]:
        """Yields a function that writes a window of the class map or, if of floats, of the memberships."""
        (rows, columns), is_map = self._window_shape(depth), dtype != np.float32
        blocks: dict[str, Any] = {"blockysize": rows}
        if self.block[1] < self.shape[1]:
            blocks |= {"tiled": True, "blockxsize": min(-(-self.block[1] // 16) * 16, 1024, columns)}
        for ending in (".aux.xml", ".ovr", ".msk"):  # a viewer would take these for the new map's
            request.outputs.retire(path.with_name(path.name + ending))
        with request.outputs.draft(path) as draft:
            with _writing(draft):
                file = rasterio.open(
                    draft, "w", "GTiff", self.shape[1], self.shape[0], count, dtype=dtype,
                    nodata=0 if is_map else np.nan, compress="deflate", zlevel=1, interleave="band",
                    bigtiff="if_safer", **blocks, **self.place,
                )  # fmt: skip

            def write(layer: np.ndarray, window: Window) -> None:
                with request.outputs.draft(path), _writing(draft):
                    file.write(layer, window=window)

            with closing(file):
                file.update_tags(AREA_OR_POINT=self.anchor)
                file.descriptions = ["cluster"] if is_map else [f"membership_{j + 1}" for j in range(k)]
                if is_map:
                    table = np.c_[255 * colors(k + 1), 255 * (np.arange(k + 1) > 0)].round().astype(int)
                    file.write_colormap(1, dict(enumerate(map(tuple, table.tolist()))))
                yield write
            with _writing(draft):
                _check_complete(draft)


def _can_hold(dtype: np.dtype, value: float | None) -> bool:
    if value is None or not math.isfinite(value):
        return False
    if dtype.kind == "f":
        return abs(value) <= float(np.finfo(dtype).max) * (1 + 1e-8)
    return value == round(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _lay_out(rows: np.ndarray, valid: np.ndarray | None, nodata: float, window: Window) -> np.ndarray:
    """Results for the valid pixels, as bands of their window."""
    bands = rows.T
    if valid is not None:
        bands = np.full((rows.shape[1], len(valid)), nodata, rows.dtype)
        for band, values in zip(bands, rows.T, strict=True):
            band[valid] = values
    return bands.reshape(-1, window.height, window.width)


def _check_complete(path: Path) -> None:
    """GDAL reports no failure of the writes that it makes on closing, so look for every block."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        for band in file.indexes:
            for (row, column), _ in file.block_windows(band):
                start, length = (
                    int(file.get_tag_item(f"BLOCK_{what}_{column}_{row}", "TIFF", bidx=band) or 0)
                    for what in ("OFFSET", "SIZE")
                )
                if not (start and length and start + length <= size):
                    raise RasterioError("a block is missing")


@contextmanager
def _gdal() -> Iterator[None]:
    """A small cache, since no block is read twice in a pass."""
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise ValueError(f"{path} is damaged, or is no raster: {error.__cause__ or error}") from error


@contextmanager
def _writing(draft: Path) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        if shutil.disk_usage(draft.parent).free < 2**20:
            raise OSError(errno.ENOSPC, "No space left on device") from error
        raise OSError(f"GDAL could not complete it ({error.__cause__ or error})") from error
