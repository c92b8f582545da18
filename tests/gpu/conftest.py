import pytest

from .simulator import cupy_model


@pytest.fixture
def card(request, monkeypatch, triton):
    """The simulated card. A test may change its facts before its first launch."""
    if not request.config.getoption("simulate_gpu"):
        pytest.skip("needs --simulate-gpu")
    from xpcluster._kernels.cuda import launch
    from xpcluster._rows.gpus import cupy_obstacle, triton_obstacle

    def forget():
        launch._card.cache_clear()
        cupy_obstacle.cache_clear()
        triton_obstacle.cache_clear()

    forget()
    monkeypatch.setattr(cupy_model, "card", type(cupy_model.card)(**vars(cupy_model.card)))
    yield cupy_model.card
    forget()
