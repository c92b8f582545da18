"""A column of vectors, alone or in a frame, is read as the array of its vectors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import xpcluster as xc

from .support import groups

X = groups(40, 3)[0].astype("float32")


def arrow(rows, size=-1):
    return pa.table({"id": range(len(rows)), "vector": pa.array(rows, pa.list_(pa.float32(), size))})


FRAMES = {
    "arrow": arrow,
    "arrow, fixed, in chunks": lambda rows: pa.concat_tables([arrow(rows, 3)[:9], arrow(rows, 3)[9:]]),
    "polars": lambda rows: pl.DataFrame(arrow(rows)),
    "polars, fixed": lambda rows: pl.DataFrame(arrow(rows, 3)),
    "pandas": lambda rows: arrow(rows).to_pandas(),
    "pandas, lists": lambda rows: pd.DataFrame({"text": "a", "vector": rows}),
    "pandas, arrow": lambda rows: arrow(rows).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_vectors_give_the_result_of_their_array(kind):
    rows, holed = X.tolist(), X.copy()
    rows[0] = rows[5][1] = None
    holed[[0, 5]] = np.nan
    for cells, array in ((X.tolist(), X), (rows, holed)):
        frame = FRAMES[kind](cells)
        model = xc.KMeans(4, random_state=0, nan_policy="omit").fit(frame)
        expected = xc.KMeans(4, random_state=0, nan_policy="omit").fit(array)
        np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
        for given in (frame, frame["vector"], array):
            np.testing.assert_array_equal(model.predict(given), expected.labels_)


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas"])
def test_a_ragged_vector_is_named(kind):
    with pytest.raises(ValueError, match="a vector of 2 values in row 40, after vectors of 3"):
        xc.KMeans(2).fit(FRAMES[kind]([*X.tolist(), [1, 2]]))


def test_two_columns_of_vectors_are_a_question():
    with pytest.raises(ValueError, match=r"several columns of vectors: \['a', 'b'\]"):
        xc.KMeans(2).fit(pl.DataFrame({"a": X, "b": X}))
