"""What a job needs of an input, whether that is a table, an array or a raster."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._files import Outputs
from .._kernels.space import Space
from .._scores.members import distances_to_centers
from .._scores.profiles import Profile
from .wording import listing, option

WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
_UNNAMED = re.compile(r"(column|band)_\d+")
_PARTICULAR = (
    *("label", "header", "sep", "decimal", "encoding", "sheet", "totals", "array", "keep_incomplete"),
    *("mask", "smooth", "sieve", "confidence", "classify"),
)  # the options that not every source takes


@dataclass
class Reading:
    """The options that go to a source."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    missing: Sequence[str] = ()
    label: str | None = None
    header: int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    totals: str | None = None
    array: str | None = None
    keep_incomplete: bool | None = None
    mask: Path | None = None
    smooth: int | None = None
    sieve: int | None = None
    confidence: bool | None = None
    classify: str | None = None
    max_samples: int | None = None
    seed: int = 0
    wants_sample: bool = True  # whether a raster's X will be looked at
    scratch: Path | None = None  # the folder for temporary files, if not the system's
    fitted: Any = None  # the model that is to be applied
    features: Sequence[str] = ()  # the names of a fitted model's features, if it has them
    n_features: int | None = None  # of a fitted model


class Scaling(NamedTuple):
    """The map from the data's units to those in which distances were taken, and the options that gave it."""

    space: Space
    scale: str | None
    metric: str


class Clustering(NamedTuple):
    """What is to be written about a source."""

    k: int
    model: Any  # None for a cut tree
    labels: np.ndarray | None = None  # of the source's X; a raster predicts its own, window by window
    outliers: np.ndarray | None = None  # the rows of X that were dropped
    selection: Any = None  # the scores of each k, if several were tried
    tree: dict[str, Any] | None = None  # the arguments of `figures.draw_tree`
    noise: np.ndarray | None = None  # the rows of X that are in the noise cluster
    tree_scaling: Scaling | None = None

    def memberships(self, X: Any, span: slice) -> np.ndarray:
        """Those of some rows, with NaN for the omitted and the dropped ones."""
        shares = self.model.predict_proba(X[span])
        return shares if self.outliers is None else np.where(self.outliers[span, None], np.nan, shares)

    @property
    def scaling(self) -> Scaling:
        return self.tree_scaling or Scaling(self.model._space, self.model.scale, self.model.metric)


class Request(NamedTuple):
    """Where to write it."""

    outputs: Outputs
    path: Path | None = None
    memberships: bool = False
    moments: bool = False  # whether to gather each cluster's means and deviations
    verbose: bool = False
    distances: bool = False
    stats: bool = False
    report: bool = False


class Source:
    """An input of one file or several. Subclasses read it on construction."""

    unit: ClassVar[str] = "row"
    feature: ClassVar[str] = "column"
    first: ClassVar[int] = 0  # the number of the first cluster
    writes: ClassVar[tuple[str, ...]]  # the endings of its outputs
    is_table: ClassVar[bool] = False  # whether its features may be in different units
    options: ClassVar[tuple[str, ...]] = ()  # those it takes of `_PARTICULAR`

    X: Any  # the rows to fit, as an array or `Shards`, with NaN for missing values
    names: list[str]  # of the columns of X
    named = False  # whether the names come from the file
    has_features = True  # whether each column means something, as those of an embedding do not
    sampled = False  # whether X is only a sample
    population = 0  # how many rows such a sample stands for
    classes: np.ndarray | None = None  # each row's position in `class_names`, or -1
    class_names: Sequence[str] = ()
    palette: np.ndarray | None = None  # (k, 3), if the clusters have colours of their own; set by `deliver`

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        self.paths = paths
        self.path = self.paths[0]
        self.left_out: dict[str, str] = {}
        self.notes: list[str] = []
        self.about: dict[str, str] = {}  # further heads of the summary, each with its line
        self.facts: dict[str, Any] = {}  # further entries of the JSON summary

    @classmethod
    def check_options(cls, path: Path, reading: Reading) -> None:
        for name in _PARTICULAR:
            if getattr(reading, name) is not None and name not in cls.options:
                raise ValueError(f"{option(name)} does not apply to {path}.")

    @classmethod
    def memberships_path(cls, path: Path) -> Path | None:
        """The file for memberships, if they do not go into the output itself."""
        return companion(path, "memberships")

    def defaults(self, method: str, k: int | range | None) -> dict[str, Any]:
        """The parameters that suit this input. Options override them, and "k" stands in for ``-k auto``."""
        return {}

    def annotate(self, model: Any) -> None:
        """Give a model that is about to be saved what `predict` will need to read such an input."""
        if self.named or self.left_out:
            model.feature_names_in_ = np.array(self.names, dtype=object)

    def stats_columns(self) -> dict[str, np.ndarray]:
        """Further statistics of the clusters, after `deliver`."""
        return {}

    def report_sections(self, summary: dict[str, Any], profile: Profile) -> list[str]:
        """HTML for the top of the report, in which all text is escaped already."""
        return []

    def row_numbers(self) -> np.ndarray:
        """Where the user finds each row of X."""
        return np.arange(len(self.X))

    def text_columns(self, rows: np.ndarray) -> dict[str, Any]:
        """The names, codes and classes beside these ascending rows of X, as Polars series of text."""
        return {}

    def check_output(self, path: Path, k: int) -> None:
        """Raise if this input, with `k` more columns, could not be written to `path`."""

    def deliver(self, clustering: Clustering, request: Request) -> Profile:
        """Label every row, write what is requested, and sum the clusters up."""
        raise NotImplementedError

    def _choose(self, names: list[str], reading: Reading, why_not: Callable[[int], str | None]) -> list[int]:
        """The positions of the features among all columns. Sets `names` and `left_out`."""
        fitted, count = reading.features, reading.n_features
        excluded = find(reading.exclude, names, "--exclude")
        reasons: dict[int, str | None] = dict.fromkeys(excluded, "excluded")
        if reading.columns:
            chosen = [j for j in find(reading.columns, names, "--columns") if j not in excluded]
        elif fitted and (
            set(fitted) <= set(names) or (self.named and not all(map(_UNNAMED.fullmatch, fitted)))
        ):
            chosen = [_find_one(name, names, "The model", self._mend(), False) for name in fitted]
        else:
            reasons |= {j: why_not(j) for j in range(len(names)) if j not in excluded}
            chosen = [j for j in range(len(names)) if not reasons[j]]
            if count and (fitted or self.named):
                self.notes.append(
                    f"For lack of names, the {self.feature}s were matched to the model in order."
                )
        self.names, used = [names[j] for j in chosen], set(chosen)
        self.left_out = {
            name: reasons.get(j) or "not chosen" for j, name in enumerate(names) if j not in used
        }
        if not chosen:
            found = listing([f"{name} ({why})" for name, why in self.left_out.items()])
            raise ValueError(f"{self.path} has no {self.feature} of numbers to cluster. Left out: {found}.")
        if count and len(chosen) != count:
            raise ValueError(
                f"The model takes {count} {self.feature}s, and {self.path} gives {len(chosen)}: "
                f"{listing(self.names)}. {self._mend()}"
            )
        return chosen

    def _mend(self) -> str:
        return f"Pass --{self.feature}s with the ones to use, in the model's order."


def added_columns(
    source: Source, clustering: Clustering, request: Request, span: slice = slice(None)
) -> dict[str, np.ndarray]:
    """What an output gains for some rows of X, with NaN for a row that is omitted or dropped."""
    assert clustering.labels is not None
    labels = clustering.labels[span]
    absent = labels < 0 if clustering.noise is None else (labels < 0) & ~clustering.noise[span]
    added = {"cluster": np.where(absent, np.nan, labels)}
    if clustering.outliers is not None:
        added["outlier"] = clustering.outliers[span]
    if request.distances:
        added["distance"] = distances_to_centers(clustering.model, source.X[span], labels)
    if request.memberships:
        shares = clustering.memberships(source.X, span)
        added |= {f"membership_{j}": shares[:, j] for j in range(clustering.k)}
    return added


def companion(path: Path, what: str) -> Path:
    """The name of a second file that goes with an output."""
    return path.with_name(f"{path.stem}.{what}{path.suffix}")


def find(requests: Sequence[str], names: list[str], option: str) -> list[int]:
    """The columns that an option lists by name, by position from 1 or as a range, without repeats."""
    found: list[int] = []
    for request in requests:
        for part in [request] if request in names else filter(None, map(str.strip, request.split(","))):
            span = re.fullmatch(r"(\d+)-(\d+)", part)
            if span and part not in names:
                first, last = (_find_one(end, names, option) for end in span.groups())
                found += range(first, last + 1) if first <= last else range(first, last - 1, -1)
            else:
                found.append(_find_one(part, names, option))
    return list(dict.fromkeys(found))


def _find_one(name: str, names: list[str], asker: str, mend: str = "", by_position: bool = True) -> int:
    if name in names:
        return names.index(name)
    if by_position and name.isdecimal() and 1 <= int(name) <= len(names):
        return int(name) - 1
    for simplify in (_folded, lambda text: re.sub(r"[\s_.-]", "", _folded(text))):
        alike = [j for j, each in enumerate(names) if simplify(each) == simplify(name)]
        if len(alike) == 1:
            return alike[0]
    raise ValueError(
        f"{asker} asks for {name!r}, which is not among {listing(list(map(repr, names)))}. {mend}".strip()
    )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


def thinned(count: int, most: int) -> np.ndarray:
    """The positions of at most `most` of `count` rows, in order, and the same in every run."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with _2, _3 and so on after any that is taken or repeated."""
    used, result = set(taken), []
    for name in names:
        candidate, count = name, 1
        while candidate in used or (count > 1 and candidate in names):
            count += 1
            candidate = f"{name}_{count}"
        used.add(candidate)
        result.append(candidate)
    return result
