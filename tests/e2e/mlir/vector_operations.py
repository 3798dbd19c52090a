"""Every operation of the vector dialect, in pieces that one module runs together.

In a piece, $ is the type of an element. It reads the vectors %A and %B of 8, %P and %Q of 4, the
matrices %M and %N of 2 by 4, the scalar %S, the mask %K of 8, the index %D below 4, and row %T of
the buffer %X. Its result is %r, or what it writes at OUT, where there is room for 16 elements.
"""

import math
import re

import numpy as np

from harness.operations import FLOATS, Float, own_names

THREADS = 32
V2, V4, V8 = "vector<2x$>", "vector<4x$>", "vector<8x$>"
M24, M42, M22 = "vector<2x4x$>", "vector<4x2x$>", "vector<2x2x$>"
K8, K24, I8 = "vector<8xi1>", "vector<2x4xi1>", "vector<8xi32>"
SOURCE = f"memref<{THREADS}x24x$>"
MATRIX_PRODUCT = """{indexing_maps = [affine_map<(i, j, k) -> (i, k)>,
  affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>],
  iterator_types = ["parallel", "parallel", "reduction"]}"""
DOT_PRODUCT = """{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>,
  affine_map<(i) -> ()>], iterator_types = ["reduction"]}"""
PLACES = f"%i = arith.constant dense<[9, 0, 3, 2, 12, 7, 5, 1]> : {I8}\n"
CORNER = f"%c = vector.extract_strided_slice %N {{offsets = [0, 1], sizes = [2, 2], strides = [1, 1]}} : {M24} to {M22}\n"
COLUMN = f"%c = vector.shuffle %P, %Q [5, 2] : {V4}, {V4}\n"
MASK_2D = f"%k = vector.shape_cast %K : {K8} to {K24}\n"


def chosen(mask):
    return f"%k = {mask}\n%r = arith.select %k, %M, %N : {K24}, {M24}"


# The text, and the type of %r.
MOVES = [
    (f"%r = vector.broadcast %S : $ to {V4}", V4),
    (f"%r = vector.broadcast %P : {V4} to vector<3x4x$>", "vector<3x4x$>"),
    ("%z = vector.broadcast %S : $ to vector<$>\n%r = vector.extract %z[] : $ from vector<$>", "$"),
    (f"%r = vector.extract %M[1] : {V4} from {M24}", V4),
    (f"%r = vector.extract %P[%D] : $ from {V4}", "$"),
    (f"%r = vector.extract %M[1, %D] : $ from {M24}", "$"),
    (f"%r = vector.insert %S, %P[%D] : $ into {V4}", V4),
    (f"%r = vector.insert %S, %M[1, %D] : $ into {M24}", M24),
    (f"%r = vector.insert %P, %M[0] : {V4} into {M24}", M24),
    (CORNER.replace("%c", "%r"), M22),
    (f"%r = vector.extract_strided_slice %P {{offsets = [1], sizes = [1], strides = [1]}} : {V4} to vector<1x$>", "vector<1x$>"),
    (f"%r = vector.insert_strided_slice %P, %A {{offsets = [3], strides = [1]}} : {V4} into {V8}", V8),
    (COLUMN + f"%r = vector.insert_strided_slice %c, %Q {{offsets = [1], strides = [1]}} : {V2} into {V4}", V4),
    (f"%e:4 = vector.to_elements %P : {V4}\n%r = vector.from_elements %e#3, %S, %e#0 : vector<3x$>", "vector<3x$>"),
    (f"%r = vector.shuffle %A, %P [11, 0, 7, 8, 2] : {V8}, {V4}", "vector<5x$>"),
    (f"%r = vector.shuffle %M, %N [3, 0, 2] : {M24}, {M24}", "vector<3x4x$>"),
    (f"%r = vector.interleave %P, %Q : {V4} -> {V8}", V8),
    (f"%r = vector.interleave %M, %N : {M24} -> vector<2x8x$>", "vector<2x8x$>"),
    (f"%q, %r = vector.deinterleave %P : {V4} -> {V2}", V2),
    (f"%r, %q = vector.deinterleave %M : {M24} -> {M22}", M22),
    (f"%r = vector.transpose %M, [1, 0] : {M24} to {M42}", M42),
    (f"%c = vector.shape_cast %A : {V8} to vector<2x2x2x$>\n%r = vector.transpose %c, [1, 2, 0] : vector<2x2x2x$> to vector<2x2x2x$>", "vector<2x2x2x$>"),
    (chosen(f"vector.create_mask %C1, %D : {K24}"), M24),
    (chosen(f"vector.constant_mask [2, 3] : {K24}"), M24),
    (f"%s = vector.step : vector<8xindex>\n%d = vector.broadcast %D : index to vector<8xindex>\n%k = arith.cmpi ult, %s, %d : vector<8xindex>\n%r = arith.select %k, %A, %B : {K8}, {V8}", V8),
    (f"%k = vector.extract %K[2] : i1 from {K8}\n%r = arith.select %k, %P, %Q : {V4}", V4),
    (f"%r:2 = scf.for %i = %C0 to %D step %C1 iter_args(%u = %P, %v = %Q) -> ({V4}, {V4}) {{\nscf.yield %v, %u : {V4}, {V4}\n}}", V4),
]  # fmt: skip
ACCESSES = [
    (f"%r = vector.load %X[%T, %D] : {SOURCE}, {V8}", V8),
    (f"vector.store %A, OUT : RESULTS, {V8}", None),
    (f"%r = vector.maskedload %X[%T, %D], %K, %B : {SOURCE}, {K8}, {V8} into {V8}", V8),
    (f"vector.maskedstore OUT, %K, %A : RESULTS, {K8}, {V8}", None),
    (f"%r = vector.expandload %X[%T, %D], %K, %B : {SOURCE}, {K8}, {V8} into {V8}", V8),
    (f"vector.compressstore OUT, %K, %A : RESULTS, {K8}, {V8}", None),
    (PLACES + f"%r = vector.gather %X[%T, %D] [%i], %K, %B : {SOURCE}, {I8}, {K8}, {V8} into {V8}", V8),
    (PLACES + f"vector.scatter OUT [%i], %K, %A : RESULTS, {I8}, {K8}, {V8}", None),
    (f"%i = affine.apply affine_map<(d) -> (d + 17)>(%D)\n%r = vector.transfer_read %X[%T, %i], %S : {SOURCE}, {V8}", V8),
    (f"%r = vector.transfer_read %X[%T, %D], %S : {SOURCE}, {M24}", M24),
    (f"%r = vector.transfer_read %X[%T, %D], %S {{permutation_map = affine_map<(i, j) -> (j, i)>}} : {SOURCE}, {M42}", M42),
    (f"%r = vector.transfer_read %X[%T, %D], %S {{permutation_map = affine_map<(i, j) -> (i)>}} : {SOURCE}, {V4}", V4),
    (f"%r = vector.mask %K {{ vector.transfer_read %X[%T, %D], %S : {SOURCE}, {V8} }} : {K8} -> {V8}", V8),
    (MASK_2D + f"%r = vector.mask %k {{ vector.transfer_read %X[%T, %D], %S : {SOURCE}, {M24} }} : {K24} -> {M24}", M24),
    (f"%i = affine.apply affine_map<(d) -> (d + 7)>(%D)\nvector.transfer_write %A, %Y[%T, %row, %i] : {V8}, RESULTS", None),
    (f"vector.mask %K {{ vector.transfer_write %A, OUT : {V8}, RESULTS }} : {K8}", None),
]  # fmt: skip


# What MLIR cannot lower for the CPU, each with a piece that means the same.
ROW = "%i = arith.andi %D, %C1 : index\n%first = arith.cmpi eq, %i, %C0 : index\n"
READ = f"vector.transfer_read %X[%T, %D], %S : {SOURCE}, {V8}"
HALVES = f"%h = arith.truncf %A : {V8} to vector<8xf16>\n"
RESTATED = [
    (ROW + f"%r = vector.extract %M[%i] : {V4} from {M24}",
     ROW + f"%u = vector.extract %M[0] : {V4} from {M24}\n%v = vector.extract %M[1] : {V4} from {M24}\n%r = arith.select %first, %u, %v : {V4}", V4),
    (ROW + f"%r = vector.insert %P, %M[%i] : {V4} into {M24}",
     ROW + f"%u = vector.insert %P, %M[0] : {V4} into {M24}\n%v = vector.insert %P, %M[1] : {V4} into {M24}\n%r = arith.select %first, %u, %v : {M24}", M24),
    (f"%r = vector.mask %K, %B {{ {READ} }} : {K8} -> {V8}",
     f"%v = {READ}\n%r = arith.select %K, %v, %B : {K8}, {V8}", V8),
    (HALVES + f"%r = vector.contract {DOT_PRODUCT} %h, %h, %S : vector<8xf16>, vector<8xf16> into $",
     f"%r = vector.contract {DOT_PRODUCT} %A, %A, %S : {V8}, {V8} into $", "$"),
    (f"%r = vector.contract {DOT_PRODUCT[:-1]}, kind = #vector.kind<maxnumf>}} %A, %B, %S : {V8}, {V8} into $",
     f"%p = arith.mulf %A, %B : {V8}\n%r = vector.reduction <maxnumf>, %p, %S : {V8} into $", "$"),
    (f"%i = arith.remui %T, %C16 : index\n%r = vector.load %X[%i, %D] : {SOURCE}, {M24}",
     f"%i = arith.remui %T, %C16 : index\n%r = vector.transfer_read %X[%i, %D], %S : {SOURCE}, {M24}", M24),
]  # fmt: skip


def arithmetic(element):
    floating = element in FLOATS
    kinds = ["minimumf", "maximumf", "minnumf", "maxnumf"]
    if not floating:
        kinds = ["minsi", "maxsi", "minui", "maxui", "and", "or", "xor"]
    for kind in ["add", "mul", *kinds]:
        yield f"%r = vector.reduction <{kind}>, %P : {V4} into $", "$"
        yield f"%r = vector.reduction <{kind}>, %A, %S : {V8} into $", "$"
        masked = f"vector.reduction <{kind}>, %A, %S : {V8} into $"
        yield f"%r = vector.mask %K {{ {masked} }} : {K8} -> $", "$"
        yield COLUMN + f"%r = vector.multi_reduction <{kind}>, %M, %c [1] : {M24} to {V2}", V2
    for kind in ["add", kinds[1]]:
        yield f"%r = vector.multi_reduction <{kind}>, %M, %S [0, 1] : {M24} to $", "$"
        masked = f"vector.multi_reduction <{kind}>, %M, %Q [0] : {M24} to {V4}"
        yield MASK_2D + f"%r = vector.mask %k {{ {masked} }} : {K24} -> {V4}", V4
        outer = f"vector.outerproduct %c, %P, %M {{kind = #vector.kind<{kind}>}} : {V2}, {V4}"
        yield COLUMN + "%r = " + outer, M24
    yield f"%r = vector.outerproduct %P, %S : {V4}, $", V4
    product = f"vector.contract {MATRIX_PRODUCT} %M, %N, %c : {M24}, {M24} into {M22}"
    yield CORNER + "%r = " + product, M22
    yield f"%r = vector.contract {DOT_PRODUCT} %A, %B, %S : {V8}, {V8} into $", "$"
    for inclusive in ["true", "false"]:
        scan = f"{{inclusive = {inclusive}, reduction_dim = 1 : i64}} : {M24}, {V2}"
        yield COLUMN + f"%r, %q = vector.scan <add>, %M, %c {scan}", M24
    if floating:
        yield f"%r = vector.fma %P, %Q, %P : {V4}", V4
        yield f"%r = vector.fma %M, %N, %M : {M24}", M24
    # The bytes change places, so that the two casts do not cancel.
    count = bits_of(element)
    bytes_ = f"vector<{count}xi8>"
    text = f"%b = vector.bitcast %A : {V8} to {bytes_}\n"
    text += f"%s = vector.shuffle %b, %b {[*range(1, count), 0]} : {bytes_}, {bytes_}\n"
    yield text + f"%r = vector.bitcast %s : {bytes_} to {V8}", V8


def bits_of(element):
    return int(re.search(r"\d+", element)[0])


class VectorSweep:
    def __init__(self, element, pieces=None):
        self.element = element
        self.pieces = pieces or [*MOVES, *ACCESSES, *arithmetic(element)]

    def module(self):
        results = f"memref<{THREADS}x{len(self.pieces)}x16x$>"
        lines = [f"func.func @sweep(%X: {SOURCE}, %Y: {results}) {{"]
        lines += [f"scf.forall (%T) in ({THREADS}) {{"]
        lines += [f"%C{n} = arith.constant {n} : index" for n in range(24)]
        lines += [f"%E{n} = memref.load %X[%T, %C{n}] : {SOURCE}" for n in range(16)]
        lines += [f"%S = memref.load %X[%T, %C16] : {SOURCE}", "%D = arith.remui %T, %C4 : index"]
        for name, kind, first, count in [
            ("A", V8, 0, 8),
            ("B", V8, 8, 8),
            ("P", V4, 1, 4),
            ("Q", V4, 9, 4),
            ("M", M24, 2, 8),
            ("N", M24, 7, 8),
        ]:
            elements = ", ".join(f"%E{n}" for n in range(first, first + count))
            lines += [f"%{name} = vector.from_elements {elements} : {kind}"]
        lines += [
            f"%U = arith.index_cast %T : index to i32\n%V = vector.broadcast %U : i32 to {I8}",
            f"%W = arith.constant dense<[1, 2, 4, 8, 16, 3, 12, 5]> : {I8}",
            f"%Z = arith.andi %V, %W : {I8}\n%K = arith.cmpi eq, %Z, %W : {I8}",
        ]
        for row, (text, kind) in enumerate(self.pieces):
            own = [f"%row = arith.constant {row} : index", text.replace("OUT", "%Y[%T, %row, %C0]")]
            if kind == "$":
                own += ["memref.store %r, %Y[%T, %row, %C0] : RESULTS"]
            elif kind:
                for n, at in enumerate(np.ndindex(*map(int, re.findall(r"\d+", kind)))):
                    own += [f"%out{n} = vector.extract %r{list(at)} : $ from {kind}"]
                    own += [f"memref.store %out{n}, %Y[%T, %row, %C{n}] : RESULTS"]
            lines += [own_names("\n".join(own), row).replace("RESULTS", results)]
        lines += ["} {mapping = [#gpu.thread<x>]}", "return", "}"]
        return "\n".join(lines).replace("$", self.element)

    def arguments(self):
        """Floats are such that no order of additions or multiplications rounds differently."""
        random, bits = np.random.default_rng(0), bits_of(self.element)
        if self.element in FLOATS:
            values = random.choice([-2, -1, 0.5, 1, 2], (THREADS, 24))
            special = random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], values.shape)
            share = np.linspace(-0.2, 0.5, THREADS)[:, None]
            with np.errstate(all="ignore"):
                x = Float(self.element).encode(
                    np.where(random.random(values.shape) < share, special, values)
                )
        else:
            x = random.integers(0, 1 << bits, (THREADS, 24), np.uint64)
            x[::3, ::5] = 1 << bits - 1
        x = x.astype(f"uint{max(8, 1 << math.ceil(math.log2(bits)))}")
        return x, np.zeros((THREADS, len(self.pieces), 16), x.dtype)

    def faults(self, got, right):
        """A line for each piece with a wrong result. Sums may start from either zero."""
        if self.element in FLOATS:
            with np.errstate(all="ignore"):
                got, right = map(Float(self.element).decode, (got, right))
        else:
            got, right = (x & x.dtype.type((1 << bits_of(self.element)) - 1) for x in (got, right))
        wrong = ((got != right) & ((got == got) | (right == right))).any(axis=2)
        return [
            f"{text}: thread {t} has {got[t, row].tolist()}, not {right[t, row].tolist()}"
            for row, (text, _) in enumerate(self.pieces)
            for t in np.flatnonzero(wrong[:, row])[:1]
        ]
