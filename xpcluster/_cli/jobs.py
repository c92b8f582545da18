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
from . import summaries
from .profiles import Profile
from .sources import Clustering, Reading, Request, Source, source_type
from .summaries import Summary
from .wording import as_options, printable

_ENDINGS = {
    "stats": (".csv", ".xlsx"),
    "report": (".html", ".htm"),
    "save": (".npz",),
    "plot": (".png", ".svg", ".pdf"),
}


@dataclass
class Job:
    data: Path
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
        if self.memberships:
            if not self.output:
                raise ValueError("--memberships needs a file to go with. Name one with -o.")
            paths += filter(None, [kind.memberships_path(self.output)])
        return paths

    @contextmanager
    def running(self, *inputs: Path) -> Iterator[None]:
        """Within this, the outputs are drafts, and the library's warnings become notes."""
        self.data.open("rb").close()
        with Outputs([self.data, *inputs]) as self.outputs, warnings.catch_warnings():
            for path in self.destinations():
                self.outputs.reserve(path)
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: self.notes.append(as_options(str(message)))
            yield

    def read(self, most_clusters: int = 0) -> Source:
        self.say(f"Reading {self.data}")
        source = source_type(self.data)(self.data, self.reading)
        if self.output:
            source.check_output(self.output, 2 + most_clusters * self.memberships)
        return source

    def deliver(self, source: Source, clustering: Clustering, **facts: Any) -> Summary:
        """Write the clusters, their statistics and the report. Returns the summary, with `facts` in it."""
        self.say(f"Writing {self.output}" if self.output else "Counting")
        moments = bool(self.stats or self.report or clustering.model is None)
        request = Request(self.outputs, self.output, self.memberships, moments, self.verbose)
        profile = source.deliver(clustering, request)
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
    header = ["cluster", f"{source.unit}s", "share", *["area_km2"] * bool(source.cell_area)]
    rows: list[list[Any]] = [header + [f"{what} {name}" for name in source.names for what in ("mean", "std")]]
    for j, size in enumerate(profile.sizes.tolist()):
        area = [size * source.cell_area] if source.cell_area else []
        moments = np.stack([means[j], deviations[j]], axis=1).ravel().tolist() if size else []
        rows.append([j + source.first, size, size / max(int(profile.sizes.sum()), 1), *area, *moments])
    if path.suffix.lower() == ".xlsx":
        from .tables.writing import write_rows

        write_rows(path, rows)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
