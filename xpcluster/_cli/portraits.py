"""What each cluster is, in the terms of the input: its traits, its typical members and its categories."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.colors import to_hex

from .._scores.members import cramers_v, cross_table, typical_rows
from .._scores.profiles import Profile
from .._text import shortened
from .printing import digits_for, number
from .sources import Clustering, Source, thinned
from .wording import counted, joined

_MOST_PORTRAITS = 48
_MOST_TRAITS = 6
_MOST_MEMBERS = 5
_MOST_DIVISIONS = 6
_MOST_VALUES = 10  # of one text column; the others are counted together
_SAMPLE = 100_000  # rows whose text is looked at


class Trait(NamedTuple):
    """How a cluster stands out in one feature."""

    name: str
    mean: str
    deviation: str
    overall: str
    score: float  # its mean less the overall one, in overall deviations
    width: float  # of its bar, from 0 to 1


class Portrait(NamedTuple):
    number: int
    color: str
    size: str
    sentence: str
    members: list[str]
    traits: list[Trait]


class Division(NamedTuple):
    """How the values of one text column divide among the clusters."""

    name: str
    values: list[str]
    shares: np.ndarray  # (clusters, values), of each cluster's rows
    overall: np.ndarray  # (values,)
    association: float  # Cramér's V


def describe_clusters(
    source: Source, clustering: Clustering, profile: Profile, centers: np.ndarray, palette: np.ndarray
) -> tuple[list[Portrait], list[Division]]:
    """The largest clusters in the order of their numbers, and the text columns by falling association."""
    sizes = profile.sizes
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(_MOST_PORTRAITS, np.count_nonzero(sizes))])
    if not len(shown):
        return [], []
    members, divisions = _members_and_divisions(source, clustering, centers, shown)
    traits = _traits(source.names, profile, shown) if source.has_features else [[] for _ in shown]
    portraits = [
        Portrait(
            j + source.first,
            to_hex(palette[j]),
            f"{counted(sizes[j], source.unit)}, {sizes[j] / sizes.sum():.1%}",
            _sentence(traits[place], divisions, place, len(shown) == 1),
            members[place],
            traits[place],
        )
        for place, j in enumerate(shown)
    ]
    return portraits, divisions


def _traits(names: list[str], profile: Profile, shown: np.ndarray) -> list[list[Trait]]:
    """For each cluster, the features in which it differs most from the whole."""
    means, deviations = profile.moments()
    overall, scores = profile.standard_scores()
    longest = np.clip(np.abs(scores[shown]).max(), 1, 3)

    def trait(j: int, f: int) -> Trait:
        mean, whole = (number(value, digits_for(means[:, f])) for value in (means[j, f], overall[f]))
        score = scores[j, f]
        return Trait(names[f], mean, number(deviations[j, f], 3), whole, score, min(abs(score) / longest, 1))

    return [
        [trait(j, f) for f in np.argsort(-np.abs(scores[j]), kind="stable")[:_MOST_TRAITS]] for j in shown
    ]


def _sentence(traits: list[Trait], divisions: list[Division], place: int, alone: bool) -> str:
    """Traits of at least 0.4 deviations, and values that are commoner here than in the whole."""
    if alone:
        return "This cluster holds all of the data."
    ways: dict[str, list[str]] = {}
    for trait in traits[:4]:
        if abs(trait.score) >= 0.4:
            way = "much " * int(abs(trait.score) >= 1) + ("higher" if trait.score > 0 else "lower")
            ways.setdefault(way, []).append(trait.name)
    contrasts = "; ".join(f"{way} in {joined(names)}" for way, names in ways.items())
    sentences = [contrasts or "near the overall mean in every feature"] * bool(traits)
    for division in divisions[:2]:
        shares = division.shares[place, :_MOST_VALUES]
        if (share := shares.max()) >= max(0.5, division.overall[top := shares.argmax()] + 0.15):
            sentences.append(f"{share:.0%} have {division.name} “{division.values[top]}”")
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in sentences)


def _members_and_divisions(
    source: Source, clustering: Clustering, centers: np.ndarray, shown: np.ndarray
) -> tuple[list[list[str]], list[Division]]:
    labels = clustering.labels
    if labels is None or source.unit != "row":
        return [[] for _ in shown], []
    nearest = typical_rows(source.X, labels, centers, clustering.scaling.space, _MOST_MEMBERS)
    rows = np.union1d(thinned(len(labels), _SAMPLE), np.concatenate([nearest[j] for j in shown]))
    columns = {
        name: cells.str.strip_chars().replace("", None) for name, cells in source.text_columns(rows).items()
    }
    naming = _naming_column(columns)
    numbers = source.row_numbers()

    def name_of(row: int) -> str:
        name = columns[naming][int(np.searchsorted(rows, row))] if naming else None
        return f"row {numbers[row]}" if name is None else shortened(name, 80)

    places = np.full(clustering.k + 1, -1)  # the last serves the label -1
    places[shown] = range(len(shown))
    divisions = [
        _division(name, cells, places[labels[rows]], len(shown))
        for name, cells in columns.items()
        if len(shown) > 1 and 1 < cells.drop_nulls().n_unique() <= cells.count() / 3
    ]
    divisions.sort(key=lambda each: -each.association)
    return [list(map(name_of, nearest[j])) for j in shown], divisions[:_MOST_DIVISIONS]


def _naming_column(columns: dict[str, Any]) -> str | None:
    """The first column that tells most rows apart. Words are better than codes."""
    distinct = [name for name, cells in columns.items() if cells.n_unique() > len(cells) / 2]
    return min(distinct, key=lambda name: columns[name].str.contains(r"\d").mean() > 0.9, default=None)


def _division(name: str, cells: pl.Series, places: np.ndarray, k: int) -> Division:
    counted_values = cells.drop_nulls().alias("value").value_counts()
    values = counted_values.sort(["count", "value"], descending=[True, False])["value"].to_list()
    if len(values) > _MOST_VALUES:
        codes = cells.replace_strict(values[:_MOST_VALUES], range(_MOST_VALUES), default=_MOST_VALUES)
        values[_MOST_VALUES:] = [f"{len(values) - _MOST_VALUES:,} more"]
    else:
        codes = cells.replace_strict(values, range(len(values)), default=-1)
    counts = cross_table(places, np.where(cells.is_null(), -1, codes), (k, len(values)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Division(
        name,
        [shortened(value, 40) for value in values],
        shares,
        counts.sum(axis=0) / max(counts.sum(), 1),
        cramers_v(counts),
    )
