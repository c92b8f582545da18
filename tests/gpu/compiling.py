"""Compiles the kernels for real cards, with no GPU, and checks the machine code.

    python -m tests.gpu.compiling [--cards 80,89,90] [--every]

The configurations are those that the passes ask for when their probes run on a model of each card.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .simulator import cupy_model, watch_launches

SHARED_BYTES = {80: 163 * 1024, 89: 99 * 1024, 90: 227 * 1024}  # the most that one block may have


def cases(every):
    """(pass, stored dtype, working dtype, d, m is 2, by feature). By default, the tightest kinds."""
    yield from (("magnitudes", real, real, 1) for real in ("f4", "f8"))
    yield from (("trial", real, real, 3) for real in ("f4", "f8"))
    kinds = [("f4", "f4"), ("f8", "f8"), ("f2", "f4"), ("u1", "f4"), ("i2", "f4"), ("i4", "f8"), ("f4", "f8")]
    if every:
        for stored, real in kinds:
            for d in (*range(1, 16), 16, 17, 48, 50, 100, 128, 200, 768):
                yield from (("prepare", stored, real, d), ("hard_step", stored, real, d))
                yield "memberships", real, real, d
                for m_is_2 in (True, False):
                    yield from (("fuzzy_step", stored, real, d, m_is_2, each) for each in (False, True))
        return
    shapes = [("f4", "f4", d) for d in (8, 15, 32, 50, 128, 768)] + [("f8", "f8", d) for d in (15, 100, 201)]
    shapes += [("f2", "f4", 128), ("f2", "f4", 768), ("u1", "f4", 3)]
    yield from (("hard_step", *shape) for shape in shapes)
    yield from (("prepare", "f2", "f4", 768), ("prepare", "i4", "f8", 3))
    yield from (("memberships", "f4", "f4", 8), ("memberships", "f8", "f8", 15, False))
    yield from (
        ("fuzzy_step", "f4", "f4", 8, True, False),
        ("fuzzy_step", "u1", "f4", 3, False, True),
        ("fuzzy_step", "f8", "f8", 15, False, True),
        ("fuzzy_step", "f4", "f4", 128, True, False),
        ("fuzzy_step", "f2", "f4", 128, False, False),
        ("fuzzy_step", "u1", "f4", 50, True, False),
        ("fuzzy_step", "f4", "f4", 128, True, True),
        ("fuzzy_step", "f8", "f8", 50, False, False),
        ("fuzzy_step", "f8", "f8", 50, False, True),
    )


def variants(architecture, every):
    from xpcluster._passes.cuda import FUSED, launch, probe

    cupy_model.card.capability = str(architecture)
    launch._card.cache_clear()
    with watch_launches(run=False) as seen:
        for name, stored, real, *rest in cases(every):
            probe.run(FUSED, probe.Case(name, np.dtype(stored), np.dtype(real), *rest))
    return list(dict.fromkeys(seen))


def tensor_cores_meant(variant):
    """A pattern for the tensor-core instruction that the kernel must have, if any."""
    name = variant.kernel.__name__
    if name in ("screen_rows", "recheck"):
        return r"wgmma\.mma_async\S*f16" if variant.architecture == 90 else r"mma\S*f16"
    by_product = name == "scan_wide" or (name == "sum_wide" and not dict(variant.constants)["BY_FEATURE"])
    return r"mma\.sync\S*f64" if by_product and variant.architecture in (80, 90) else None


def examine(variant):
    """A line about the machine code, and what is wrong with it."""
    import triton

    from xpcluster._passes.cuda.launch import build

    binary = build(variant)
    tools = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output([tools / "cuobjdump", "-res-usage", file.name], text=True)
    registers, stack = (int(re.search(rf"{key}:(\d+)", usage)[1]) for key in ("REG", "STACK"))
    shared, meant, ptx = binary.metadata.shared, tensor_cores_meant(variant), binary.asm["ptx"]
    faults = []
    if stack:
        faults.append(f"spills {stack} bytes")
    if shared > SHARED_BYTES[variant.architecture]:
        faults.append("needs too much shared memory")
    if meant and not re.search(meant, ptx):
        faults.append("does not use tensor cores")
    if re.search(r"\b(atom|red)\.\S*\.b?f\d\d", ptx):
        faults.append("has a float atomic")
    if "tf32" in ptx:
        faults.append("uses TF32")
    return f"{registers:3} registers {shared:6} shared {'tensor cores' if meant else '':12}", faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", default="80,89,90")
    parser.add_argument("--every", action="store_true", help="every dtype and class of d; takes hours")
    parser.add_argument("--only", default="", help="only kernels whose name matches this pattern")
    options = parser.parse_args()
    cupy_model.install()
    count = failures = 0
    for architecture in map(int, options.cards.split(",")):
        for variant in variants(architecture, options.every):
            if re.search(options.only, name := variant.kernel.__name__):
                line, faults = examine(variant)
                types = (
                    variant.types[0] if isinstance(variant.types[0], str) else " ".join(variant.types[0][:2])
                )
                constants = " ".join(f"{key}={value:d}" for key, value in variant.constants)
                print(
                    f"sm_{architecture} {name:13} {line} {types} {constants}",
                    *map(str.upper, faults),
                    flush=True,
                )
                count, failures = count + 1, failures + bool(faults)
    assert "torch" not in sys.modules
    print(f"Triton {sys.modules['triton'].__version__}: {count} configurations, {failures} faulty")
    sys.exit(failures > 0 or count == 0)


if __name__ == "__main__":
    main()
