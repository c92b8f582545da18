"""Saved models come back whole, from this release and from every earlier one."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import xpcluster as xc
from xpcluster._estimators.base import CenterEstimator
from xpcluster._estimators.saving import VERSION
from xpcluster._xp import to_host

from .models import make
from .support import every_estimator

MODELS = Path(__file__).with_name("models")
FROZEN = [
    pytest.param(path.with_name(f"{name}.npz"), record, id=f"{path.parent.name}-{name}")
    for path in sorted(MODELS.glob("v*/expected.json"))
    for name, record in json.loads(path.read_text()).items()
]
X = np.random.default_rng(0).normal(size=(60, 3)) + 9 * (np.arange(60) % 2)[:, None]


@pytest.mark.parametrize(("path", "record"), FROZEN)
def test_a_frozen_model_opens_whole(path, record):
    model = xc.load(path)
    assert type(model).__name__ == record["estimator"]
    state = make.state(model)
    assert {name: state[name] for name in record["state"]} == record["state"]
    found = make.answers(model.set_params(engine="array-api"), record["rows"])
    for method, expected in record["answers"].items():
        np.testing.assert_allclose(found[method], expected, rtol=1e-5, atol=1e-7, err_msg=method)


def test_every_version_and_every_estimator_has_a_frozen_model():
    assert {path.name for path in MODELS.glob("v*")} == {f"v{number + 1}" for number in range(VERSION)}
    estimators = {
        name
        for name in xc._HOMES
        if isinstance(kind := getattr(xc, name), type) and issubclass(kind, CenterEstimator)
    }
    assert {each.values[1]["estimator"] for each in FROZEN} == estimators


@pytest.mark.parametrize(("path", "record"), [each for each in FROZEN if f"v{VERSION}-" in each.id])
def test_what_is_written_has_not_changed_without_a_new_version(path, record, tmp_path):
    xc.save(xc.load(path), tmp_path / "again.npz")
    with np.load(path) as old, np.load(tmp_path / "again.npz") as new:
        headers = [json.loads(each["header"].item()) | {"written_by": None} for each in (old, new)]
        assert headers[0] == headers[1]
        for name in headers[0]["arrays"]:
            np.testing.assert_array_equal(new[name], old[name], strict=True)


@every_estimator
@pytest.mark.parametrize("scale", ["whiten", "log", "rows"])
def test_no_attribute_is_lost(Estimator, scale, tmp_path):
    model = Estimator(2, scale=scale, random_state=1, engine="array-api").fit(X)
    model._metadata = {"ranges": np.array([[0, np.nan]]), "flag": np.array(True)}
    xc.save(model, tmp_path / "model")
    before, after = vars(model), vars(xc.load(tmp_path / "model").set_params(engine="array-api"))
    np.testing.assert_equal(asdict(after.pop("_space")), asdict(before.pop("_space")))
    np.testing.assert_equal(after, before)


def test_a_model_of_any_backend_loads_as_numpy_and_predicts_on_that_backend(backend, tmp_path):
    model = backend.fit(xc.FuzzyCMeans(2, scale="standard", random_state=0), X)
    xc.save(model, tmp_path / "model.npz")
    loaded = xc.load(tmp_path / "model.npz").set_params(engine=backend.engine)
    assert type(loaded.cluster_centers_) is np.ndarray
    np.testing.assert_array_equal(loaded.labels_, to_host(model.labels_))
    np.testing.assert_array_equal(backend.call(loaded.predict_proba, X), backend.call(model.predict_proba, X))


@pytest.mark.parametrize("factor", [1, 1e200])
def test_a_loaded_model_goes_on_learning(factor, tmp_path):
    model = xc.KMeans(2, random_state=0).fit(X[:30] * factor)
    xc.save(model, tmp_path / "model.npz", labels=False)
    loaded = xc.load(tmp_path / "model.npz")
    assert not hasattr(loaded, "labels_")
    centers = [each.partial_fit(X[30:] * factor).cluster_centers_ for each in (model, loaded)]
    np.testing.assert_array_equal(*centers)


def test_damage_is_an_error_and_never_another_model(tmp_path):
    sound, path = (MODELS / "v1/fcm.npz").read_bytes(), tmp_path / "model.npz"
    model, errors = xc.load(MODELS / "v1/fcm.npz"), []
    places = [*range(0, len(sound), 23), *range(len(sound) - 500, len(sound))]  # the directory is at the end
    flipped = [sound[:at] + bytes([sound[at] ^ 0x44]) + sound[at + 1 :] for at in places]
    for data in flipped + [sound[:at] for at in range(0, len(sound), 97)]:
        path.write_bytes(data)
        try:
            loaded = xc.load(path)
        except ValueError as error:
            errors.append(str(error))
            continue
        assert make.state(loaded) == make.state(model)
        np.testing.assert_equal(asdict(loaded._space), asdict(model._space))
    assert errors
    assert all("damaged" in each or "not a saved" in each for each in errors)


def test_the_checksum_covers_the_shape_of_a_long_array(tmp_path):
    path, wide = tmp_path / "model.npz", np.random.default_rng(0).normal(size=(40, 64))
    xc.save(xc.KMeans(40, init=wide).fit(wide), path)
    sound = path.read_bytes()
    start = sound.index(b"\x93NUMPY", sound.index(b"cluster_centers.npy"))
    for at in range(start, start + 80):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            xc.load(path)


def test_a_file_from_a_machine_of_the_other_byte_order_loads(tmp_path):
    model = xc.GustafsonKessel(2, scale="standard", random_state=0).fit(X)
    xc.save(model, path := tmp_path / "model.npz")
    with np.load(path) as old:
        swapped = {name: array.astype(array.dtype.newbyteorder(), order="F") for name, array in old.items()}
    np.savez(path, **swapped)
    np.testing.assert_array_equal(xc.load(path).transform(X), model.transform(X))


def test_format_1_is_marked_as_fitted_on_stored_values_until_a_refit(tmp_path):
    xc.save(xc.load(MODELS / "v1/fcm.npz"), tmp_path / "again.npz")
    model = xc.load(tmp_path / "again.npz")
    assert model._metadata == {"stored_values": True}
    assert not hasattr(model.set_params(n_clusters=2).fit(X), "_metadata")


def test_a_model_that_would_not_load_is_not_saved(tmp_path):
    model = xc.KMeans(2).fit(X)
    model.cluster_centers_ = X[:3]
    with pytest.raises(ValueError, match="the rest of the model has 3 clusters"):
        xc.save(model, tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": VERSION + 1}, {}, rf"format version {VERSION + 1}.*Upgrade"),
        ({"estimator": "Later"}, {}, "Later.*Upgrade"),
        ({"format": "other"}, {}, "not a saved xpcluster model"),
        ({"fitted": {}}, {}, "damaged: it lacks"),
        ({}, {"shift": np.zeros(7)}, "shift has the shape"),
        ({}, {"cluster_centers": np.full((3, 3), np.nan)}, "finite"),
        ({}, {"labels": np.array([{}])}, "damaged"),
        ({}, {"cluster_centers": np.zeros((4, 3))}, "the rest of the model has 4 clusters"),
        ({}, {"factor": np.zeros(3)}, "working space"),
        ({"space": {"dtype": "float64", "unit": 0, "metric": "euclidean"}}, {}, "working space"),
        ({"version": "1"}, {}, "damaged"),
        ({"parameters": 7}, {}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(header, arrays, message, tmp_path):
    with np.load(MODELS / "v1/kmeans.npz") as old:
        text = json.dumps(json.loads(old["header"].item()) | header).encode()
        np.savez(tmp_path / "model.npz", **{**old, **arrays, "header": text})
    with pytest.raises(ValueError, match=message):
        xc.load(tmp_path / "model.npz")


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("earlier")
    with pytest.raises(NotFittedError):
        xc.save(xc.KMeans(), path)
    with pytest.raises(TypeError, match="and then a path"):
        xc.save(path, xc.KMeans())
    with pytest.raises(OSError, match="folder does not exist"):
        xc.save(xc.load(MODELS / "v1/gk.npz"), tmp_path / "absent/model.npz")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
