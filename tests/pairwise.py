"""What the tests of distances, trees and outliers share."""

import pytest


@pytest.fixture(autouse=True)
def jax_on_its_default_engine(request):
    """JAX compiles each operation anew for each shape, so only slow tests give it the portable passes."""
    if "backend" in request.fixturenames and not request.node.get_closest_marker("slow"):
        backend = request.getfixturevalue("backend")
        if backend.name == "jax":
            backend.engine = "auto"
