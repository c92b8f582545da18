"""The passes for NumPy arrays, fused with Numba. Kernels are serial: the rows layer owns the threads."""

from .. import portable
from ..contract import Engine
from . import fuzzy, hard, nearest, survey, tables

ENGINE = Engine(
    name="numba",
    uses_blas=False,
    temporaries=0,
    prepare=survey.prepare,
    magnitudes=survey.magnitudes,
    flaws=portable.flaws,
    extent=survey.extent,
    labels=nearest.labels,
    nearest=nearest.nearest,
    two_nearest=nearest.two_nearest,
    spacing=nearest.spacing,
    distances=tables.distances,
    memberships=fuzzy.memberships,
    trial=tables.trial,
    pick=tables.pick,
    hard_step=hard.hard_step,
    fuzzy_step=fuzzy.fuzzy_step,
    summarize=hard.summarize,
)
