"""Compiles the kernels for real cards, with no GPU, and checks the machine code.

The configurations are those that the passes ask for when their probes run on a model of each card.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

from .simulator import cupy_model, watch_launches

# (pass, stored dtype, working dtype, d, m is 2, by feature): each kernel and tile at its tightest.
TIGHTEST = [
    ("magnitudes", "f4", "f4", 1),
    ("prepare", "f2", "f4", 768),
    ("trial", "f4", "f4", 8),
    ("summarize", "f4", "f4", 50),
    ("memberships", "f8", "f8", 15, False),
    ("hard_step", "f4", "f4", 8),
    ("hard_step", "f4", "f4", 128),
    ("hard_step", "f4", "f4", 768),
    ("labels", "f8", "f8", 15),
    ("labels", "f8", "f8", 201),
    ("labels", "u1", "f4", 50),
    ("labels", "bfloat16", "f4", 768),
    ("choose", "f4", "f4", 8),
    ("choose", "f4", "f4", 128),
    ("choose", "f4", "f4", 768),
    ("absorb", "f4", "f4", 128),
    ("batched", "f8", "f8", 20),
    ("fuzzy_step", "u1", "f4", 3, True, False),
    ("fuzzy_step", "f8", "f8", 15, False, True),
    ("fuzzy_step", "f4", "f4", 50, True, False),
    ("fuzzy_step", "f4", "f4", 50, True, True),
    ("fuzzy_step", "f8", "f8", 50, False, False),
]


def every_case():
    kinds = [
        ("f4", "f4"),
        ("f8", "f8"),
        ("f2", "f4"),
        ("bfloat16", "f4"),
        ("u1", "f4"),
        ("i2", "f4"),
        ("i4", "f8"),
        ("f4", "f8"),
    ]
    for (stored, real), d in itertools.product(
        kinds, [*range(1, 18), 20, 48, 50, 52, 99, 100, 128, 200, 201, 768]
    ):
        yield from (("magnitudes", real, real, 1), ("prepare", stored, real, d), ("trial", real, real, d))
        yield from (("hard_step", stored, real, d), ("summarize", real, real, d))
        yield from (("choose", real, real, d), ("absorb", real, real, d), ("batched", real, real, d))
        for m_is_2 in (True, False):
            yield "memberships", real, real, d, m_is_2
            yield from (("fuzzy_step", stored, real, d, m_is_2, by_feature) for by_feature in (False, True))


def case_of(name, stored, real, *rest):
    from xpcluster._kernels.cuda.probe import Case

    return Case(name, np.dtype(stored), np.dtype(real), *rest)


def variants(architecture, cases):
    from xpcluster._kernels.cuda import FUSED, launch, probe

    cupy_model.card.capability = str(architecture)
    launch._card.cache_clear()
    with watch_launches(run=False) as seen:
        for case in cases:
            probe.run(FUSED, case_of(*case))
    return list(dict.fromkeys(seen))


def tensor_cores_meant(variant):
    """A pattern for the tensor-core instruction that the kernel must have, if any."""
    name = variant.kernel.__name__
    if name in ("screen_rows", "route", "visit_groups", "recheck"):
        return r"wgmma\.mma_async\S*f16" if variant.architecture == 90 else r"mma\S*f16"
    by_product = name == "scan_wide" or (name == "sum_wide" and not dict(variant.constants)["BY_FEATURE"])
    return r"mma\.sync\S*f64" if by_product and variant.architecture in (80, 90) else None


def examine(variant):
    """A line about the machine code, and what is wrong with it."""
    from triton import knobs

    from xpcluster._kernels.cuda.launch import build

    binary = build(variant)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    registers, stack = (int(re.search(rf"{key}:(\d+)", usage)[1]) for key in ("REG", "STACK"))
    shared, meant, ptx = binary.metadata.shared, tensor_cores_meant(variant), binary.asm["ptx"]
    blocks = 2 if dict(variant.constants).get("RESIDENT") else 1  # that the grid gives each processor
    faults = {
        f"spills {stack} bytes": stack,
        "needs too much shared memory": blocks * (shared + 1024)
        > 1024 * cupy_model.SHARED_KB[variant.architecture],
        "does not use tensor cores": meant and not re.search(meant, ptx),
        "has a float atomic": re.search(r"\b(atom|red)\.\S*\.b?f\d\d", ptx),
        "uses TF32": "tf32" in ptx,
    }
    line = f"{registers:3} registers {shared:6} shared {'tensor cores' if meant else '':12}"
    return line, [fault.upper() for fault, found in faults.items() if found]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu.compiling", description=__doc__)
    parser.add_argument("--cards", default="80,89,90,100,120")
    parser.add_argument("--every", action="store_true", help="every dtype and class of d")
    parser.add_argument("--only", default="", help="only kernels whose name matches this pattern")
    parser.add_argument("--quiet", action="store_true", help="list only the faulty configurations")
    options = parser.parse_args()
    cupy_model.install()
    count = failures = 0
    for architecture in map(int, options.cards.split(",")):
        for variant in variants(architecture, every_case() if options.every else TIGHTEST):
            if not re.search(options.only, name := variant.kernel.__name__):
                continue
            line, faults = examine(variant)
            count, failures = count + 1, failures + bool(faults)
            if faults or not options.quiet:
                first = variant.types[0]
                types = [first] if isinstance(first, str) else first[:2]
                constants = (f"{key}={value:d}" for key, value in variant.constants)
                print(f"sm_{architecture} {name:13} {line}", *types, *constants, *faults, flush=True)
    assert "torch" not in sys.modules
    version = sys.modules["triton"].__version__
    print(f"Triton {version}, cards {options.cards}: {count} configurations, {failures} faulty")
    sys.exit(failures > 0 or count == 0)


if __name__ == "__main__":
    main()
