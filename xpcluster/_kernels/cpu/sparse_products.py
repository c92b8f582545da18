"""The products of one sparse row with many dense columns."""

import numpy as np

from ..csr import Csr
from .jit import inline
from .lanes import DOUBLES, fill, load_doubles, multiply_add, peek, store


@inline
def multiply(x: Csr, i: int, columns: np.ndarray, products: np.ndarray) -> float:
    """Write the products of row i with every centre, and return its own. The sums stay in registers."""
    padded, start, stop, squared = columns.shape[1], peek(x.indptr, i), peek(x.indptr, i + 1), 0.0
    wide = padded - padded % (4 * DOUBLES)
    for j in range(0, wide, 4 * DOUBLES):
        first = second = third = fourth = fill(products, 0.0)
        squared = 0.0
        for at in range(start, stop):
            value, place = np.float64(peek(x.data, at)), peek(x.indices, at) * padded + j
            squared += value * value
            first = multiply_add(load_doubles(columns, place, None), value, first)
            second = multiply_add(load_doubles(columns, place + DOUBLES, None), value, second)
            third = multiply_add(load_doubles(columns, place + 2 * DOUBLES, None), value, third)
            fourth = multiply_add(load_doubles(columns, place + 3 * DOUBLES, None), value, fourth)
        store(products, j, first)
        store(products, j + DOUBLES, second)
        store(products, j + 2 * DOUBLES, third)
        store(products, j + 3 * DOUBLES, fourth)
    for j in range(wide, padded, DOUBLES):
        first, squared = fill(products, 0.0), 0.0
        for at in range(start, stop):
            value, place = np.float64(peek(x.data, at)), peek(x.indices, at) * padded + j
            squared += value * value
            first = multiply_add(load_doubles(columns, place, None), value, first)
        store(products, j, first)
    return squared
