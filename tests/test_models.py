"""What the loops and estimators rely on in every model."""

import numpy as np
import pytest

import xpcluster as xc
from xpcluster._centroid.lloyd import Means
from xpcluster._rows.engines import open_rows

from .support import assert_nearest, groups


@pytest.mark.parametrize("engine", ["auto", "array-api"])
def test_later_steps_leave_returned_labels_alone(engine):
    X, _ = groups(200, spread=1.0)
    rows = open_rows(X, None, engine)
    first = Means(X[:4]).step(rows)
    second = first.following.step(rows)
    before, after = (np.concatenate(each.clusters.labels) for each in (first, second))
    assert_nearest(X, X[:4], before)
    assert_nearest(X, second.model.centers, after)
    assert second.clusters.moved == np.count_nonzero(before != after) > 0


@pytest.mark.parametrize("flaw", [np.nan, 1e200])
def test_a_fit_on_unusual_rows_runs_once(flaw):
    runs = []

    class Counting(xc.KMeans):
        def _run(self, *arguments):
            runs.append(1)
            return super()._run(*arguments)

    X, _ = groups(200)
    X[-1] = flaw
    Counting(4, nan_policy="omit", random_state=0).fit(X * 1e150 if np.isnan(flaw) else X)
    assert runs == [1]


def test_only_estimators_of_running_means_have_partial_fit():
    assert {name for name in xc.__all__ if hasattr(getattr(xc, name), "partial_fit")} == {
        "KMeans",
        "FuzzyCMeans",
    }
