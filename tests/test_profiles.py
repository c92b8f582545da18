"""The statistics that describe clusters, against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from xpcluster._scores.members import cramers_v
from xpcluster._scores.profiles import Profile


@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_profile_in_pieces_is_that_of_the_whole(missing):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(1e6, size=(90, 3)), rng.integers(-1, 3, size=90)
    X[40:][rng.random((50, 3)) < missing] = np.nan
    first, second = (Profile.of(X[part], labels[part], 3, True) for part in (slice(40), slice(40, None)))
    profile, frame = first.plus(second), pd.DataFrame(X[labels >= 0])
    groups = frame.groupby(labels[labels >= 0])
    np.testing.assert_allclose(profile.moments(), [groups.mean(), groups.std(ddof=0)], rtol=1e-9)
    scores = (groups.mean() - frame.mean()) / frame.std(ddof=0)
    np.testing.assert_allclose(profile.standard_scores()[1], scores, atol=1e-8)
    assert (profile.sizes.tolist(), profile.omitted) == (groups.size().tolist(), np.sum(labels < 0))


def test_cramers_v_discounts_chance():
    counts = np.array([[30, 10, 0, 5], [0, 0, 0, 0], [5, 20, 0, 30]])
    chi_squared = chi2_contingency(counts[::2][:, [0, 1, 3]]).statistic
    assert cramers_v(counts) == pytest.approx(np.sqrt((chi_squared / 100 - 2 / 99) / (1 - 1 / 99)))
    assert cramers_v(np.array([[3, 2], [2, 3]])) == 0
