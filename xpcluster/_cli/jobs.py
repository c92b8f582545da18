"""What every command does around its computation: reserve the outputs, read, write and sum up."""

import csv
import logging
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._files import Outputs
from .._scores.profiles import Profile
from . import summaries
from .formats import source_type
from .methods import load_model
from .sources import Clustering, Reading, Request, Source, companion
from .summaries import Summary
from .wording import joined, listing, printable, with_options

_ENDINGS = {
    "stats": (".csv", ".xlsx"),
    "report": (".html", ".htm"),
    "save": (".npz",),
    "plot": (".png", ".svg", ".pdf"),
}


@dataclass
class Job:
    data: list[Path]
    reading: Reading
    model: Path | None = None
    output: Path | None = None
    memberships: bool = False
    distances: bool = False
    stats: Path | None = None
    report: Path | None = None
    save: Path | None = None
    plot: Path | None = None
    quiet: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def verbose(self) -> bool:
        """Whether to draw progress bars, which would only clutter a log."""
        return not self.quiet and sys.stderr.isatty()

    @cached_property
    def kind(self) -> type[Source]:
        return source_type(self.data, self.reading)

    def say(self, message: str) -> None:
        if not self.quiet:
            print(printable(message), file=sys.stderr)

    def destinations(self) -> list[Path]:
        kind = self.kind
        paths = []
        for name, allowed in ({"output": kind.writes} | _ENDINGS).items():
            if path := getattr(self, name):
                if path.suffix.lower() not in allowed:
                    raise ValueError(f"--{name} must end in {joined(allowed, 'or')} here; got {path}.")
                paths.append(path)
        if self.distances and kind.unit == "pixel":
            raise ValueError(
                "--distances does not apply to a raster. --confidence writes how sure each class is."
            )
        for name in ("memberships", "distances", "confidence"):
            wanted = getattr(self.reading if name == "confidence" else self, name)
            if wanted and not self.output:
                raise ValueError(f"--{name} needs a file to go with. Name one with -o.")
        if self.output and self.memberships:
            paths += filter(None, [kind.memberships_path(self.output)])
        if self.output and self.distances and self.output.suffix.lower() == ".npy":
            paths.append(companion(self.output, "distances"))
        if self.output and self.reading.confidence:
            paths.append(companion(self.output, "confidence"))
        return paths

    @contextmanager
    def running(self, *others: Path | None) -> Iterator[None]:
        """Within this, the outputs are drafts, and the library's warnings become notes."""
        inputs = [*self.data, *filter(None, [self.model, self.reading.mask, *others])]
        for path in inputs:
            path.open("rb").close()
        logging.getLogger("xpcluster").setLevel(logging.ERROR if self.quiet else logging.NOTSET)
        if self.model:
            self._load_model(self.model)
        self.kind.check_options(self.data[0], self.reading)
        self.reading.scratch = self.output and self.output.parent
        with Outputs(inputs) as self.outputs, warnings.catch_warnings():
            for path in self.destinations():
                self.outputs.reserve(path)
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: self.notes.append(with_options(str(message)))
            yield

    def _load_model(self, path: Path) -> None:
        """The model comes first, since its features say how to read the data."""
        model = self.reading.fitted = load_model(path)
        self.reading.features = list(vars(model).pop("feature_names_in_", ()))
        self.reading.n_features = model.n_features_in_
        self.reading.wants_sample = bool(self.report)

    def read(self, most_clusters: int = 0) -> Source:
        self.say(f"Reading {listing(list(map(str, self.data)), 3)}")
        source = self.kind(self.data, self.reading)
        if self.output:
            source.check_output(self.output, 3 + most_clusters * self.memberships)
        return source

    def deliver(self, source: Source, clustering: Clustering, **facts: Any) -> Summary:
        """Write the clusters, their statistics and the report. Returns the summary, with `facts` in it."""
        if self.output:
            self.say(f"Writing {self.output}")
        moments = bool(self.stats or self.report or clustering.model is None)
        request = Request(
            self.outputs,
            self.output,
            self.memberships,
            moments,
            self.verbose,
            self.distances,
            bool(self.stats),
            bool(self.report),
        )
        profile = source.deliver(clustering, request)
        if self.stats:
            with self.outputs.draft(self.stats) as draft:
                _write_stats(draft, source, profile)
        summary = summaries.describe(source, clustering, profile, self.notes) | facts
        if self.report:
            self.say(f"Writing {self.report}")
            from .report import render

            page = render(summary, source, clustering, profile)
            with self.outputs.draft(self.report) as draft:
                draft.write_text(page, encoding="utf-8", errors="replace")
        return summary


def _write_stats(path: Path, source: Source, profile: Profile) -> None:
    means, deviations = profile.moments()
    further = source.stats_columns()
    header = [f"{what} {name}" for name in source.names for what in ("mean", "std")]
    rows: list[list[Any]] = [["cluster", f"{source.unit}s", "share", *header, *further]]
    shares = profile.sizes / max(profile.sizes.sum(), 1)
    table = np.column_stack(
        [shares, np.stack([means, deviations], axis=2).reshape(len(means), -1), *further.values()]
    )
    for j, (size, values) in enumerate(zip(profile.sizes.tolist(), table.tolist(), strict=True)):
        rows.append([j + source.first, size, *(None if math.isnan(value) else value for value in values)])
    if path.suffix.lower() == ".xlsx":
        from .tables.writing import EXCEL_LIMITS, write_rows

        if len(rows[0]) > (most := EXCEL_LIMITS["columns"]):
            warnings.warn(
                f"--stats has {len(rows[0]):,} columns. A workbook holds {most:,}, and .csv all.",
                stacklevel=1,
            )
        write_rows(path, (row[:most] for row in rows))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
