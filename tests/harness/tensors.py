"""Writes a function on tensors as ML compilers do, and computes its results with NumPy meanwhile."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
KINDS = {"float16": "f16", "float32": "f32", "float64": "f64"}
KINDS |= {"bool": "i1", "int8": "i8", "int32": "i32", "int64": "i64"}
# The operation on floats, the one on integers, and NumPy's.
BINARY = {
    "add": ("arith.addf", "arith.addi", np.add),
    "sub": ("arith.subf", "arith.subi", np.subtract),
    "mul": ("arith.mulf", "arith.muli", np.multiply),
    "div": ("arith.divf", "", np.divide),
    "max": ("arith.maximumf", "arith.maxsi", np.maximum),
    "min": ("arith.minimumf", "arith.minsi", np.minimum),
}
UNARY: dict[str, Callable[[Array], Array]] = {
    "exp": np.exp,
    "tanh": np.tanh,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@dataclass(frozen=True, eq=False)
class Size:
    value: int
    # Of the index that holds it. Empty if the type says it.
    name: str = ""


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    value: Array
    sizes: Sequence[Size]

    @property
    def kind(self) -> str:
        return KINDS[self.value.dtype.name]

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def type(self) -> str:
        shape = "".join("?x" if size.name else f"{size.value}x" for size in self.sizes)
        return f"tensor<{shape}{self.kind}>"


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def _typed(tensors: Sequence[Tensor]) -> str:
    return f"{_listed([t.name for t in tensors])} : {_listed([t.type for t in tensors])}"


def _mixed(sizes: Sequence[Size]) -> str:
    return f"[{_listed([size.name or size.value for size in sizes])}]"


def _dimensions(axes: Sequence[int]) -> list[str]:
    return [f"d{axis}" for axis in axes]


def _hex(value: Array) -> str:
    return value.tobytes().hex().upper()


class Function:
    """Called `f`. Each method adds operations, and returns their result."""

    def __init__(self) -> None:
        self.arguments: list[Tensor] = []
        self.results: list[Tensor] = []
        self._lines: list[str] = []
        self._resources: list[str] = []
        self._names = (f"%v{n}" for n in itertools.count())

    def returning(self, *results: Tensor) -> "Function":
        self.results = list(results)
        return self

    @property
    def text(self) -> str:
        arguments = _listed([f"{a.name}: {a.type}" for a in self.arguments])
        lines = [f"func.func @f({arguments}) -> ({_listed([r.type for r in self.results])}) {{"]
        lines += [*self._lines, f"return {_typed(self.results)}", "}"]
        if self._resources:
            lines.append(
                f"{{-# dialect_resources: {{builtin: {{{_listed(self._resources)}}}}} #-}}"
            )
        return "\n".join(lines) + "\n"

    def before(self) -> list[Array]:
        """The buffers of a call."""
        return [a.value for a in self.arguments] + [np.ones_like(r.value) for r in self.results]

    def after(self) -> list[Array]:
        return [tensor.value for tensor in (*self.arguments, *self.results)]

    def alignment_flags(self) -> list[str]:
        return [f"--specialize=f:{n}=align:16" for n in range(len(self.after()))]

    def _add(self, operation: str) -> str:
        self._lines.append(f"{(name := next(self._names))} = {operation}")
        return name

    def _tensor(self, value: Array, sizes: Sequence[Size], operation: str) -> Tensor:
        """RESULT in the operation stands for the new tensor's type."""
        value = np.array(value, order="C")
        assert value.shape == tuple(size.value for size in sizes)
        name = self._add(operation.replace("RESULT", Tensor("", value, sizes).type))
        return Tensor(name, value, sizes)

    def _index(self, number: int) -> str:
        return self._add(f"arith.constant {number} : index")

    def _combined(self, operation: str, a: Size, b: Size, value: int) -> Size:
        if not a.name and not b.name:
            return Size(value)
        left, right = (size.name or self._index(size.value) for size in (a, b))
        return Size(value, self._add(f"arith.{operation} {left}, {right} : index"))

    def _plus(self, size: Size, number: int) -> Size:
        return self._combined("addi", size, Size(number), size.value + number)

    def _scalar(self, number: float, like: Array) -> str:
        value = np.array(number, like.dtype)
        text = f"0x{_hex(value.byteswap())}" if like.dtype.kind == "f" else value
        return self._add(f"arith.constant {text} : {KINDS[like.dtype.name]}")

    def _empty(self, value: Array, sizes: Sequence[Size]) -> Tensor:
        dynamic = _listed([size.name for size in sizes if size.name])
        return self._tensor(value, sizes, f"tensor.empty({dynamic}) : RESULT")

    def _named(self, operation: str, inputs: Sequence[Tensor], out: Tensor, value: Array) -> Tensor:
        text = f"linalg.{operation} ins({_typed(inputs)}) outs({_typed([out])}) -> RESULT"
        return self._tensor(value, out.sizes, text)

    def _generic(
        self,
        operands: Sequence[tuple[Tensor, Sequence[object]]],
        iterators: Sequence[str],
        body: str,
    ) -> str:
        """The last operand is the output. The body sees %a0, %a1 and so on, and makes %r."""
        loops = _listed(_dimensions(range(len(iterators))))
        maps = _listed([f"affine_map<({loops}) -> ({_listed(to)})>" for _, to in operands])
        *inputs, out = tensors = [tensor for tensor, _ in operands]
        quoted = _listed([f'"{iterator}"' for iterator in iterators])
        return (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{quoted}]}} "
            f"{f'ins({_typed(inputs)}) ' if inputs else ''}outs({_typed([out])}) {{\n"
            f"^bb0({_listed([f'%a{n}: {t.kind}' for n, t in enumerate(tensors)])}):\n"
            f"{body}\nlinalg.yield %r : {out.kind}\n}} -> RESULT"
        )

    def argument(self, value: Array, dynamic: Sequence[int] = ()) -> Tensor:
        """`dynamic` lists the dimensions whose sizes the type leaves open."""
        name = next(self._names)
        open_sizes = [Size(n, "?" * (axis in dynamic)) for axis, n in enumerate(value.shape)]
        typed = Tensor(name, value, open_sizes).type
        sizes = [
            Size(size.value, self._add(f"tensor.dim {name}, {self._index(axis)} : {typed}"))
            if size.name
            else size
            for axis, size in enumerate(open_sizes)
        ]
        self.arguments.append(Tensor(name, value, sizes))
        return self.arguments[-1]

    def constant(self, value: Array, resource: bool = False) -> Tensor:
        contents = f'dense<"0x{_hex(value)}">'
        if resource:
            contents = f"dense_resource<w{len(self._resources)}>"
            self._resources.append(f'w{len(self._resources)}: "0x08000000{_hex(value)}"')
        sizes = list(map(Size, value.shape))
        return self._tensor(value, sizes, f"arith.constant {contents} : RESULT")

    def fill(self, number: float, like: Array, sizes: Sequence[Size]) -> Tensor:
        value = np.full([size.value for size in sizes], number, like.dtype)
        out = self._empty(value, sizes)
        scalar = f"{self._scalar(number, like)} : {out.kind}"
        text = f"linalg.fill ins({scalar}) outs({_typed([out])}) -> RESULT"
        return self._tensor(value, sizes, text)

    def map(self, body: str, value: Array, *inputs: Tensor, into: Tensor | None = None) -> Tensor:
        """The inputs are broadcast as in NumPy, where their types say that a size is 1."""
        rank = value.ndim
        sizes: dict[int, Size] = {}
        operands: list[tuple[Tensor, Sequence[object]]] = []
        for tensor in inputs:
            own = dict(enumerate(tensor.sizes, rank - tensor.rank))
            kept = {axis: size for axis, size in own.items() if size.value == value.shape[axis]}
            sizes = kept | sizes
            operands.append((tensor, [f"d{axis}" if axis in kept else 0 for axis in own]))
        out = into or self._empty(value, [sizes[axis] for axis in range(rank)])
        operands.append((out, _dimensions(range(rank))))
        return self._tensor(value, out.sizes, self._generic(operands, ["parallel"] * rank, body))

    @staticmethod
    def _operation(name: str, like: Tensor) -> str:
        floats, integers, _ = BINARY[name]
        return floats if like.value.dtype.kind == "f" else integers

    def binary(self, name: str, a: Tensor, b: Tensor | float, into: Tensor | None = None) -> Tensor:
        inputs = [a, b] if isinstance(b, Tensor) else [a]
        right = "%a1" if isinstance(b, Tensor) else self._scalar(b, a.value)
        value = BINARY[name][2](a.value, b.value if isinstance(b, Tensor) else b)
        body = f"%r = {self._operation(name, a)} %a0, {right} : {a.kind}"
        return self.map(body, np.asarray(value, a.value.dtype), *inputs, into=into)

    def unary(self, name: str, a: Tensor) -> Tensor:
        value = np.asarray(UNARY[name](a.value), a.value.dtype)
        return self.map(f"%r = math.{name} %a0 : {a.kind}", value, a)

    def plus_index(self, a: Tensor, axis: int) -> Tensor:
        cast = "arith.sitofp %j : i32 to" if a.value.dtype.kind == "f" else ""
        body = f"%i = linalg.index {axis} : index\n%j = arith.index_cast %i : index to "
        body += f"i32\n%k = {cast} {a.kind}\n" if cast else f"{a.kind}\n"
        body += f"%r = {self._operation('add', a)} %a0, {'%k' if cast else '%j'} : {a.kind}"
        return self.map(body, a.value + np.indices(a.value.shape, a.value.dtype)[axis], a)

    def reduce(self, name: str, a: Tensor, axes: Sequence[int], keep: bool = False) -> Tensor:
        """With `keep`, the reduced dimensions stay, with size 1."""
        floats = a.value.dtype.kind == "f"
        least, most = (-np.inf, np.inf) if floats else (-100, 100)
        initial = {"add": 0, "max": least, "min": most}[name]
        value = BINARY[name][2].reduce(
            a.value, tuple(axes), a.value.dtype, keepdims=keep, initial=initial
        )
        kept = [axis for axis in range(a.rank) if keep or axis not in axes]
        out = self.fill(initial, a.value, [Size(1) if n in axes else a.sizes[n] for n in kept])
        # torch-mlir keeps the dimensions' order, and StableHLO's lowering reduces innermost.
        order = sorted(range(a.rank), key=lambda axis: not keep and axis in axes)
        loops = _dimensions([order.index(axis) for axis in range(a.rank)])
        text = self._generic(
            [(a, loops), (out, [0 if axis in axes else loops[axis] for axis in kept])],
            ["reduction" if axis in axes else "parallel" for axis in order],
            f"%r = {self._operation(name, a)} %a0, %a1 : {a.kind}",
        )
        return self._tensor(value, out.sizes, text)

    def matmul(self, a: Tensor, b: Tensor, onto: Tensor | None = None) -> Tensor:
        out = onto or self.fill(0, a.value, [*a.sizes[:-1], b.sizes[-1]])
        name = "matmul" if a.rank == 2 else "batch_matmul"
        return self._named(name, [a, b], out, out.value + a.value @ b.value)

    def convolve(self, image: Tensor, weights: Tensor) -> Tensor:
        """NCHW by FCHW."""
        window = weights.value.shape[2:]
        sizes = [image.sizes[0], weights.sizes[0]]
        sizes += [self._plus(size, 1 - n) for size, n in zip(image.sizes[2:], window, strict=True)]
        windows = np.lib.stride_tricks.sliding_window_view(image.value, window, (2, 3))
        value = np.einsum("nchwij,fcij->nfhw", windows, weights.value)
        out = self.fill(0, image.value, sizes)
        return self._named("conv_2d_nchw_fchw", [image, weights], out, value)

    def transpose(self, a: Tensor, order: Sequence[int]) -> Tensor:
        out = self._empty(a.value.transpose(order), [a.sizes[axis] for axis in order])
        text = f"linalg.transpose ins({_typed([a])}) outs({_typed([out])}) permutation = {[*order]}"
        return self._tensor(out.value, out.sizes, text)

    def _window(self, a: Tensor, axis: int, start: int, step: int, size: Size) -> str:
        def vary(usual: Sequence[Size], special: Size) -> str:
            return _mixed([special if n == axis else each for n, each in enumerate(usual)])

        starts, steps = vary([Size(0)] * a.rank, Size(start)), vary([Size(1)] * a.rank, Size(step))
        return f"{a.name}{starts} {vary(a.sizes, size)} {steps}"

    def slice(self, a: Tensor, axis: int, start: int, step: int, count: int) -> Tensor:
        value = a.value.take(range(start, start + step * count, step), axis)
        sizes = [Size(count) if n == axis else size for n, size in enumerate(a.sizes)]
        window = self._window(a, axis, start, step, Size(count))
        return self._tensor(value, sizes, f"tensor.extract_slice {window} : {a.type} to RESULT")

    def insert(self, part: Tensor, a: Tensor, axis: int, start: int, step: int) -> Tensor:
        """The part's other sizes must be those of `a`."""
        value, size = a.value.copy(), part.sizes[axis]
        places = range(start, start + step * size.value, step)
        np.moveaxis(value, axis, 0)[places] = np.moveaxis(part.value, axis, 0)
        window = self._window(Tensor(a.name, a.value, part.sizes), axis, start, step, size)
        text = f"tensor.insert_slice {part.name} into {window} : {part.type} into RESULT"
        return self._tensor(value, a.sizes, text)

    def pad(self, a: Tensor, low: Sequence[int], high: Sequence[int]) -> Tensor:
        sizes = [self._plus(s, x + y) for s, x, y in zip(a.sizes, low, high, strict=True)]
        indices = _listed([f"%i{axis}: index" for axis in range(a.rank)])
        body = f"^bb0({indices}):\ntensor.yield {self._scalar(3, a.value)} : {a.kind}"
        text = f"tensor.pad {a.name} low{[*low]} high{[*high]} {{\n{body}\n}} : {a.type} to RESULT"
        value = np.pad(a.value, list(zip(low, high, strict=True)), constant_values=3)
        return self._tensor(value, sizes, text)

    def concatenate(self, a: Tensor, b: Tensor, axis: int) -> Tensor:
        value, sizes = np.concatenate([a.value, b.value], axis), list(a.sizes)
        sizes[axis] = self._combined("addi", a.sizes[axis], b.sizes[axis], value.shape[axis])
        text = f"tensor.concat dim({axis}) {a.name}, {b.name} : ({a.type}, {b.type}) -> RESULT"
        return self._tensor(value, sizes, text)

    @staticmethod
    def _groups(rank: int, axis: int) -> list[list[int]]:
        return [[n, n + 1] if n == axis else [n] for n in range(rank) if n != axis + 1]

    def collapse(self, a: Tensor, axis: int) -> Tensor:
        """Joins a dimension and the next."""
        first, second = a.sizes[axis : axis + 2]
        joined = self._combined("muli", first, second, first.value * second.value)
        sizes = [*a.sizes[:axis], joined, *a.sizes[axis + 2 :]]
        text = f"tensor.collapse_shape {a.name} {self._groups(a.rank, axis)} : {a.type} into RESULT"
        return self._tensor(a.value.reshape([size.value for size in sizes]), sizes, text)

    def expand(self, a: Tensor, axis: int, inner: int) -> Tensor:
        outer = self._combined("divui", a.sizes[axis], Size(inner), a.sizes[axis].value // inner)
        sizes = [*a.sizes[:axis], outer, Size(inner), *a.sizes[axis + 1 :]]
        text = f"tensor.expand_shape {a.name} {self._groups(a.rank + 1, axis)} "
        text += f"output_shape {_mixed(sizes)} : {a.type} into RESULT"
        return self._tensor(a.value.reshape([size.value for size in sizes]), sizes, text)

    def gather(self, table: Tensor, rows: Tensor) -> Tensor:
        """An embedding: the table has rank 2, and the rows rank 1."""
        out = self._empty(table.value[rows.value], [rows.sizes[0], table.sizes[1]])
        body = f"%i = arith.index_cast %a0 : {rows.kind} to index\n%j = linalg.index 1 : index\n"
        body += f"%r = tensor.extract {table.name}[%i, %j] : {table.type}"
        text = self._generic([(rows, ["d0"]), (out, ["d0", "d1"])], ["parallel"] * 2, body)
        return self._tensor(out.value, out.sizes, text)

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        powers = self.unary("exp", self.binary("sub", x, self.reduce("max", x, [axis], keep=True)))
        return self.binary("div", powers, self.reduce("add", powers, [axis], keep=True))

    def _row_mean(self, x: Tensor) -> Tensor:
        return self.binary("div", self.reduce("add", x, [x.rank - 1], keep=True), x.value.shape[-1])

    def rms_norm(self, x: Tensor, scale: Tensor) -> Tensor:
        spread = self.binary("add", self._row_mean(self.binary("mul", x, x)), 1e-5)
        return self.binary("mul", self.binary("mul", x, self.unary("rsqrt", spread)), scale)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return self.binary(
            "add", self.rms_norm(self.binary("sub", x, self._row_mean(x)), scale), shift
        )
