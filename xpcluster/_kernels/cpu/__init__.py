"""The passes for NumPy arrays, fused with Numba. Kernels are serial: the rows layer owns the threads."""

from ..array_api import portable
from ..contract import Engine
from . import absorbing, choosing, elliptic, fuzzy, hard, labelled, nearest, preprocess, tables

ENGINE = Engine(
    name="numba",
    uses_blas=False,
    temporaries=0,
    prepare=preprocess.prepare,
    magnitudes=preprocess.magnitudes,
    flaws=portable.flaws,
    extent=preprocess.extent,
    labels=nearest.labels,
    nearest=nearest.nearest,
    spacing=nearest.spacing,
    distances=tables.distances,
    memberships=fuzzy.memberships,
    trial=tables.trial,
    pick=tables.pick,
    hard_step=hard.hard_step,
    fuzzy_step=fuzzy.fuzzy_step,
    summarize=hard.summarize,
    choose=choosing.choose,
    absorb=absorbing.absorb,
    elliptic_squares=elliptic.squared_distances,
    elliptic_memberships=elliptic.memberships,
    elliptic_labels=elliptic.labels,
    elliptic_losses=elliptic.losses,
    elliptic_step=elliptic.fuzzy_step,
    group_temporaries=labelled.TEMPORARIES,
    group_sums=labelled.group_sums,
    group_products=labelled.group_products,
    group_distances=labelled.group_distances,
)
