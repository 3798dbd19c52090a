"""The kernels that ML compilers bring most, on numbers whose sums are exact in any order."""

from collections.abc import Callable, Sequence

import numpy as np

from harness.tensors import Array, Function


def eighths(*shape: int, seed: int = 0) -> Array:
    return (np.random.default_rng([seed, *shape]).integers(-16, 17, shape) / 8).astype(np.float32)


def chain(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    x, bias = f.argument(eighths(rows, columns), dynamic), f.argument(eighths(columns))
    residual = f.argument(eighths(rows, columns, seed=1), dynamic)
    return f.returning(f.binary("add", f.binary("max", f.binary("add", x, bias), 0), residual))


def softmax(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    return f.returning(f.softmax(f.argument(eighths(rows, columns), dynamic), 1))


def layer_norm(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    x, scale = f.argument(eighths(rows, columns), dynamic), f.argument(eighths(columns))
    return f.returning(f.layer_norm(x, scale, f.argument(eighths(columns, seed=1))))


def rms_norm(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    x = f.argument(eighths(rows, columns), dynamic)
    return f.returning(f.rms_norm(x, f.argument(eighths(columns))))


def row_sum(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    return f.returning(f.reduce("add", f.argument(eighths(rows, columns), dynamic), [1]))


def column_sum(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    return f.returning(f.reduce("add", f.argument(eighths(rows, columns), dynamic), [0]))


def transpose(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    f = Function()
    return f.returning(f.transpose(f.argument(eighths(rows, columns), dynamic), [1, 0]))


def matmul(rows: int, columns: int, dynamic: Sequence[int] = ()) -> Function:
    """By a square matrix, with a bias and a ReLU."""
    f = Function()
    x, weights = f.argument(eighths(rows, columns), dynamic), f.argument(eighths(columns, columns))
    biased = f.binary("add", f.matmul(x, weights), f.argument(eighths(columns)))
    return f.returning(f.binary("max", biased, 0))


KERNELS: dict[str, Callable[[int, int, Sequence[int]], Function]] = {
    kernel.__name__.replace("_", "-"): kernel
    for kernel in (chain, softmax, layer_norm, rms_norm, row_sum, column_sum, transpose, matmul)
}
