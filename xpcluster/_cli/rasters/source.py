"""A scene as a source: which bands to use, how to classify them, and what a saved model records."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp

from ... import __version__
from ..._images import colors, ranges
from ..._images.signatures import Signatures
from ..._scores.profiles import Profile
from ..._xp import natural_dtype
from ..printing import number
from ..sources import Clustering, Reading, Request, Source, companion, distinct, thinned
from ..wording import counted, listing
from . import gdal
from .bands import Band, bands_of, displayed, names_of
from .mapping import Mapmaker, Thumbnail, has_signatures
from .sampling import draw_sample
from .scene import Scene
from .writing import sidecar, write_map

_SAMPLE = 500_000  # pixels to fit on
_PICTURE = 900  # pixels along its longer side
_MOST_CLASSES = 2**16 - 1  # a colour table has no more entries


class RasterSource(Source):
    unit, feature, first = "pixel", "band", 1
    writes = (".tif", ".tiff")
    options = ("mask", "smooth", "sieve", "confidence", "classify")

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        super().__init__(paths, reading)
        self.reading = reading
        self.recorded: dict[str, np.ndarray] = getattr(reading.fitted, "_metadata", {})
        stored = "stored_values" in self.recorded  # so it is for a model of format 1
        with gdal.settings():
            bands = bands_of(paths)
            chosen = self._choose_bands(bands, stored)
            self.scene = Scene(chosen, [band for band in bands if band not in chosen], reading, stored)
            self.parts = [part for band in bands for part in band.file.parts]
            self.X = np.empty((0, len(chosen)), self.scene.stored_dtype)
            self.bounds = tuple(slice(0, length) for length in self.scene.shape)
            lacks_signatures = reading.classify == "likelihood" and "covariances" not in self.recorded
            if reading.wants_sample or lacks_signatures:
                self._sample(reading.max_samples or min(_SAMPLE, 2**26 // len(chosen)))
        self._describe(stored)

    def _choose_bands(self, bands: Sequence[Band], stored: bool) -> list[Band]:
        def why_not(j: int) -> str | None:
            return (
                "transparency" if bands[j].is_alpha else "marked bad" if bands[j].bad and not stored else None
            )

        self.named = any(band.description or band.file is not bands[0].file for band in bands)
        chosen = [bands[j] for j in self._choose(distinct(names_of(bands)), self.reading, why_not)]
        for band in chosen:
            if band.dtype.startswith("complex"):
                raise ValueError(f"{band.file.name} holds complex numbers. Cluster their amplitude instead.")
            if band.color == ColorInterp.palette:
                raise ValueError(
                    f"{band.file.name} holds positions in a colour table, not measurements. To cluster its "
                    "colours, expand it first, as with gdal_translate -expand rgb."
                )
        return chosen

    def _sample(self, size: int) -> None:
        self.X, self.population, self.bounds = draw_sample(self.scene, size, self.reading.seed)
        self.sampled = self.population > len(self.X)
        if not len(self.X):
            raise ValueError(
                f"{self.path} has no pixel with data inside {self.reading.mask}. Check that the two overlap, "
                "and that the mask is not zero where pixels count."
                if self.reading.mask
                else f"{self.path} has no pixel with data in all of its bands. Choose some with --bands."
            )

    def _describe(self, stored: bool) -> None:
        scene = self.scene
        if scene.is_scaled:
            pairs = dict.fromkeys(f"times {band.scale:g} plus {band.offset:g}" for band in scene.bands)
            self.about["Values"] = f"as declared: the stored ones {listing(list(pairs), 3)}"
        elif any((band.scale, band.offset) != (1, 0) for band in scene.bands):
            self.notes.append(
                "The model was saved in format 1, which takes values as they are stored, so the declared "
                "scale and offset were not applied. Fit it again to have them applied."
            )
        if coarser := [
            n for n, band in zip(self.names, scene.bands, strict=True) if band.file in scene.coarser
        ]:
            self.about["Resampled"] = f"to the finest grid, by the nearest pixel: {listing(coarser)}"
        if self.reading.mask:
            self.about["Mask"] = str(self.reading.mask)
        self.notes += [
            f"{file.name} has {file.pages} pages, and only the first was read. To take the others as bands, "
            f"join them: gdalbuildvrt -separate all.vrt GTIFF_DIR:1:{file.name} GTIFF_DIR:2:{file.name} ..."
            for file in scene.files
            if file.pages > 1
        ]
        self._note_fills()

    def _note_fills(self) -> None:
        self.notes += [
            f"Pixels that are {value:g} in every band were omitted as fill, though the file does not declare "
            "it. --nodata none keeps them."
            for value in sorted(self.scene.nodata.found)
        ]

    def defaults(self, method: str, k: int | range | None) -> dict[str, Any]:
        """Five to ten classes, as in ENVI; or one for each colour, if there are no more than ten."""
        for rows in (self.X[thinned(len(self.X), 1000)], self.X):
            if (count := len(np.unique(rows, axis=0))) > 10:
                return {"k": range(5, 11), "criterion": "hint"}  # a scene has no true number of groups
        return {"k": count}

    def check_output(self, path: Path, k: int) -> None:
        parts = [*self.parts, *(self.scene.mask.parts if self.scene.mask else ())]
        for output in (path, sidecar(path), companion(path, "memberships"), companion(path, "confidence")):
            if output.exists() and any(each.exists() and output.samefile(each) for each in parts):
                raise ValueError(
                    f"{output} is part of an input, and is never overwritten. Name another output."
                )

    # Classifying

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        self.clustering, k, scene = clustering, clustering.k, self.scene
        if k > _MOST_CLASSES:
            raise ValueError(f"A class map holds at most {_MOST_CLASSES:,} classes; got {k:,}.")
        by_likelihood = self.reading.classify == "likelihood"
        classifier = self._likelihood() if by_likelihood else clustering.model
        fuzzy = not by_likelihood and hasattr(classifier, "predict_proba")
        self.shown = displayed(scene.bands, self.names)
        self.picture = Thumbnail(self.bounds, _PICTURE if request.report else 1, self.shown)
        swatches = Thumbnail(self.bounds, 256, self.shown)
        probes = Thumbnail(self.bounds, 128, list(range(len(self.names))))
        with gdal.settings(), ExitStack() as stack:
            mapmaker = Mapmaker(scene, k, self.reading, request, [self.picture, swatches, probes])
            classes, self.totals = mapmaker.make(classifier, fuzzy, stack)
            if getattr(classifier, "noise", None) is not None:
                self.facts["noise"] = sum(mapmaker.valid) - int(self.totals.profile.sizes.sum())
                self.totals.profile.omitted -= self.facts["noise"]
            self.palette = self._recall("colors", (k, 3))
            if self.palette is None:
                self.palette = colors.class_colors(self._in_color(swatches), swatches.labels, k)
            self._describe_map(fuzzy)
            if request.path:
                write_map(request.outputs, request.path, scene.grid, classes, self.palette, self._tags())
        if self.reading.fitted is not None:
            self._compare_with_fit(probes.pixels[~np.isnan(probes.pixels[..., 0])])
        return self.totals.profile

    def _in_color(self, thumbnail: Thumbnail) -> np.ndarray:
        scene = self.scene
        is_photograph = scene.stored_dtype == np.uint8 and not (scene.grid.is_placed or scene.is_scaled)
        return colors.stretched(thumbnail.pixels, is_photograph)

    def _likelihood(self) -> Any:
        from ..._estimators.likelihood import likelihood_classifier

        return likelihood_classifier(self._signatures(), natural_dtype(self.X), self.clustering.model.device)

    def _signatures(self) -> Signatures:
        """Those of the fit's clusters, from the model if it has them, and else from the sample."""
        k, d = self.clustering.k, len(self.names)
        if not has_signatures(k, d):
            raise ValueError(f"{k:,} classes of {d:,} bands are too many for --classify likelihood.")
        recalled = [self._recall(name, (k, d, d)[: j + 1]) for j, name in enumerate(Signatures._fields)]
        if all(each is not None for each in recalled):
            return Signatures(*recalled)  # type: ignore[arg-type]
        if self.reading.fitted is not None:
            self.notes.append("The model holds no covariances, so they were estimated from this scene.")
        assert self.clustering.labels is not None
        return Signatures.of(self.X, self.clustering.labels, k)

    def _recall(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        value = self.recorded.get(name)
        if value is not None and (value.shape != shape or not np.isfinite(value).all()):
            raise ValueError(f"The model is damaged: its {name} do not suit its centres.")
        return value

    def annotate(self, model: Any) -> None:
        super().annotate(model)
        model._metadata = {"ranges": ranges.range_of(self.X), "colors": self.palette}
        if has_signatures(self.clustering.k, len(self.names)):
            model._metadata |= self._signatures()._asdict()

    def _compare_with_fit(self, X: np.ndarray) -> None:
        model = self.reading.fitted
        if not len(X) or model._space.normalizes:
            return
        fitted = self._recall("ranges", (2, X.shape[1]))
        if (
            j := ranges.stray_band(
                X, ranges.range_about(model.cluster_centers_) if fitted is None else fitted
            )
        ) is None:
            return
        now, then = (
            " to ".join(number(value) for value in (each.min(), each.max()))
            for each in (ranges.range_of(X)[:, j], model.cluster_centers_[:, j])
        )
        self.notes.append(
            f"These pixels lie far outside the range of those that the model was fitted on: {self.names[j]} "
            f"runs from {now} here, and its centres from {then}. Check the bands' order, units and offset."
        )

    # Telling

    def _describe_map(self, fuzzy: bool) -> None:
        reading, totals = self.reading, self.totals
        side = 2 * (reading.smooth or 0) + 1
        steps = {
            "maximum likelihood": reading.classify == "likelihood",
            f"{'spatial memberships' if fuzzy else 'majority filter'} of {side} by {side}": side > 1,
            f"patches of at least {counted(reading.sieve or 0, 'pixel')}": reading.sieve,
        }
        if taken := [step for step, wanted in steps.items() if wanted]:
            self.about["Finishing"] = ", ".join(taken)
        if totals.areas is not None:
            self.facts["areas_km2"] = totals.areas
        if totals.signatures is not None:
            self.facts["separability"] = totals.signatures.separability()
        elif totals.profile.means is not None:
            self.notes.append("With so many classes and bands, covariances and separability were left out.")
        self._note_fills()

    def _tags(self) -> dict[str, Any]:
        """The settings, by which the map can be made again."""
        model = self.clustering.model
        settings = model.get_params() | {name: getattr(self.reading, name) for name in self.options}
        settings |= {"mask": self.reading.mask and self.reading.mask.name, "verbose": None}
        return {
            **{name: value for name, value in settings.items() if isinstance(value, str | int | float)},
            "estimator": type(model).__name__,
            "classes": self.clustering.k,
            "inputs": ", ".join(path.name for path in self.paths),
            "bands": ", ".join(self.names),
            "TIFFTAG_SOFTWARE": f"xpcluster {__version__}",
        }

    def stats_columns(self) -> dict[str, np.ndarray]:
        columns = {} if self.totals.areas is None else {"area_km2": self.totals.areas}
        if (signatures := self.totals.signatures) is None:
            return columns
        columns |= {f"separability {j + 1}": each for j, each in enumerate(self.facts["separability"])}
        covariances = np.where(signatures.sizes[:, None, None] > 0, signatures.covariances, np.nan)
        pairs = zip(*np.triu_indices(len(self.names)), strict=True)
        return columns | {
            f"covariance {self.names[a]} {self.names[b]}": covariances[:, a, b] for a, b in pairs
        }

    def report_sections(self, summary: dict[str, Any], profile: Profile) -> list[str]:
        from .report import Findings, render

        assert self.palette is not None
        bands = self.names, [band.wavelength for band in self.scene.bands], self.shown
        pictures = self._in_color(self.picture), self.picture.labels, self.palette
        return [render(Findings(*bands, *pictures, self.totals, self.facts.get("separability")))]
