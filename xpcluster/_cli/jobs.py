"""What every command does around its computation: reserve the outputs, read, write and sum up."""

import csv
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._files import Outputs
from .._scores.profiles import Profile
from . import summaries
from .formats import source_type
from .sources import Clustering, Reading, Request, Source, companion
from .summaries import Summary
from .wording import as_options, listing, printable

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
    output: Path | None = None
    memberships: bool = False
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

    def say(self, message: str) -> None:
        if not self.quiet:
            print(printable(message), file=sys.stderr)

    def destinations(self) -> list[Path]:
        kind, paths = source_type(self.data), []
        for name, allowed in ({"output": kind.writes} | _ENDINGS).items():
            if path := getattr(self, name):
                if path.suffix.lower() not in allowed:
                    raise ValueError(f"--{name} must end in {' or '.join(allowed)} here; got {path}.")
                paths.append(path)
        for name, wanted in {"memberships": self.memberships, "confidence": self.reading.confidence}.items():
            if wanted and not self.output:
                raise ValueError(f"--{name} needs a file to go with. Name one with -o.")
        if self.output and self.memberships:
            paths += filter(None, [kind.memberships_path(self.output)])
        if self.output and self.reading.confidence:
            paths.append(companion(self.output, "confidence"))
        return paths

    @contextmanager
    def running(self, *others: Path | None) -> Iterator[None]:
        """Within this, the outputs are drafts, and the library's warnings become notes."""
        inputs = [*self.data, *filter(None, [self.reading.mask, *others])]
        for path in inputs:
            path.open("rb").close()
        with Outputs(inputs) as self.outputs, warnings.catch_warnings():
            for path in self.destinations():
                self.outputs.reserve(path)
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: self.notes.append(as_options(str(message)))
            yield

    def read(self, most_clusters: int = 0) -> Source:
        self.say(f"Reading {listing(list(map(str, self.data)), 3)}")
        kind = source_type(self.data)
        if len(self.data) > 1 and not kind.joins:
            raise ValueError("Give one such file at a time.")
        source = kind(self.data if kind.joins else self.data[0], self.reading)
        if self.output:
            source.check_output(self.output, 2 + most_clusters * self.memberships)
        return source

    def deliver(self, source: Source, clustering: Clustering, **facts: Any) -> Summary:
        """Write the clusters, their statistics and the report. Returns the summary, with `facts` in it."""
        self.say(f"Writing {self.output}" if self.output else "Counting")
        moments = bool(self.stats or self.report or clustering.model is None)
        request = Request(self.outputs, self.output, self.memberships, moments, self.verbose)
        profile = source.deliver(clustering, request)
        if source.cell_area:
            source.areas = profile.sizes * source.cell_area
        summary = summaries.describe(source, clustering, profile, self.notes) | facts
        if self.stats:
            with self.outputs.draft(self.stats) as draft:
                _write_stats(draft, source, profile)
        if self.report:
            self.say(f"Writing {self.report}")
            from .report import render

            page = render(summary, source, clustering, profile)
            with self.outputs.draft(self.report) as draft:
                draft.write_text(page, encoding="utf-8", errors="replace")
        return summary


def _write_stats(path: Path, source: Source, profile: Profile) -> None:
    means, deviations = profile.moments()
    header = ["cluster", f"{source.unit}s", "share", *["area_km2"] * (source.areas is not None)]
    rows: list[list[Any]] = [header + [f"{what} {name}" for name in source.names for what in ("mean", "std")]]
    for j, size in enumerate(profile.sizes.tolist()):
        area = [] if source.areas is None else [float(source.areas[j])]
        moments = np.stack([means[j], deviations[j]], axis=1).ravel().tolist() if size else []
        rows.append([j + source.first, size, size / max(int(profile.sizes.sum()), 1), *area, *moments])
    if path.suffix.lower() == ".xlsx":
        from .tables.writing import write_rows

        write_rows(path, rows)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
