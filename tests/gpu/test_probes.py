"""Every kernel, in its tightest configurations, against the portable pass. It is the first thing to run."""

import inspect

import pytest

from .compiling import TIGHTEST, case_of


@pytest.mark.parametrize("case", TIGHTEST, ids=lambda case: "-".join(map(str, case)))
def test_kernels_pass_their_probes(triton, case):
    from xpcluster._kernels.cuda import probe

    inspect.unwrap(probe.check)(triton, case_of(*case))
