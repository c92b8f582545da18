"""The `backend` fixture, which runs a test on every array library, and the `data` folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from xpcluster._rows.gpus import triton_obstacle, usable_gpus
from xpcluster._xp import to_host

BACKENDS = ["numba", "numpy", "strict", "cupy", "triton", "torch", "torch-cuda", "jax"]


@dataclass
class Backend:
    """An array library and an engine."""

    name: str
    array: Any  # makes an array of this backend from a NumPy one
    engine: str = "array-api"

    def fit(self, estimator, X, sample_weight=None):
        """Fit on this backend, from NumPy input."""
        weight = None if sample_weight is None else self.array(np.asarray(sample_weight))
        return estimator.set_params(engine=self.engine).fit(self.array(np.asarray(X)), sample_weight=weight)

    def call(self, method, X):
        """Call a fitted estimator's method on this backend, from NumPy and back."""
        return to_host(method(self.array(np.asarray(X))))


def pytest_addoption(parser):
    parser.addoption("--backends", default=",".join(BACKENDS), help="those of the backends to run on")
    parser.addoption("--simulate-gpu", action="store_true", help="model CuPy, and interpret Triton's kernels")
    parser.addoption("--gpu-only", action="store_true", help="run only the tests that use CuPy")


def pytest_configure(config):
    if config.getoption("simulate_gpu"):
        from .gpu import simulator

        simulator.install()


def pytest_collection_modifyitems(config, items):
    def uses_cupy(item):
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        return backend in ("cupy", "triton", "torch-cuda") or "cupy" in item.fixturenames

    if config.getoption("gpu_only"):
        items[:] = filter(uses_cupy, items)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", metafunc.config.getoption("backends").split(","), indirect=True)


@pytest.fixture
def strict():
    """array-api-strict, with everything that a GPU would have to wait for switched off."""
    xp = pytest.importorskip("array_api_strict")
    with xp.ArrayAPIStrictFlags(boolean_indexing=False, data_dependent_shapes=False):
        yield xp


@pytest.fixture
def cupy():
    """CuPy with a GPU to run on, real or simulated."""
    if not usable_gpus():
        pytest.skip("CuPy is missing or finds no GPU")
    return pytest.importorskip("cupy")


@pytest.fixture
def triton(cupy):
    """The Triton passes, without the probe that could replace them."""
    if obstacle := triton_obstacle(0):
        pytest.skip(obstacle)
    from xpcluster._kernels.cuda import FUSED

    return FUSED


@pytest.fixture
def backend(request):
    name = request.param
    if name in ("numba", "numpy"):
        yield Backend(name, np.asarray, "auto" if name == "numba" else "array-api")
    elif name == "strict":
        xp = request.getfixturevalue("strict")

        def array(values):
            if values.dtype == np.float16:
                pytest.skip("the standard has no float16")
            return xp.asarray(values, device=xp.Device("device1"))

        yield Backend(name, array)
    elif name == "cupy":
        yield Backend(name, request.getfixturevalue("cupy").asarray)
    elif name == "triton":
        request.getfixturevalue("triton")
        yield Backend(name, request.getfixturevalue("cupy").asarray, "auto")
    elif name == "torch":
        torch = pytest.importorskip("torch")
        yield Backend(name, lambda values: torch.from_numpy(np.array(values)))
    elif name == "torch-cuda":
        request.getfixturevalue("triton")
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("PyTorch finds no GPU")
        yield Backend(name, lambda values: torch.from_numpy(np.array(values)).cuda(), "auto")
    else:
        jax = pytest.importorskip("jax")
        with jax.enable_x64(True):
            yield Backend(name, jax.numpy.asarray)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    folder = os.environ.get("XPCLUSTER_DATA")
    if not folder:
        pytest.skip("XPCLUSTER_DATA does not name the folder of public data sets")
    return Path(folder)
