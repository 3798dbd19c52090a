"""Seeded random functions of mapped loops, each iteration of which is independent of its siblings.

@nest(%n: index, %a, %b, %c) works on three buffers of 3 rows, one for each block, of 64 elements.
It reaches them and its temporaries through views, and swaps them by selects, branches and loops.
"""

import itertools
import random
from typing import NamedTuple

WORKGROUP, PRIVATE = ", #gpu.address_space<workgroup>", ", #gpu.address_space<private>"


class Buffer(NamedTuple):
    name: str
    space: str = ""


class Nest:
    def __init__(self, seed):
        self.random, self.lines, self.numbers = random.Random(seed), [], itertools.count()
        self.bits = self.random.choice([8, 16, 32, 32, 32, 64])
        self.element = f"i{self.bits}"
        self.flat = self.random.random() < 0.5
        # How often a buffer is used through a view, is swapped, and a loop is longer than a block.
        self.viewing, self.swapping, self.striding = (
            self.random.choice([0, 0.3]) for _ in range(3)
        )
        # No two of these are ever the same memory.
        self.buffers = [Buffer("%a"), Buffer("%b"), Buffer("%c")]

    def type(self, buffer, shape="3x64", layout=""):
        return f"memref<{shape}x{self.element}{layout}{buffer.space}>"

    def value(self, text):
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return name

    def index(self, number):
        return self.value(f"arith.constant {number} : index")

    def affine(self, expression, *operands):
        names = ", ".join("ij"[: len(operands)])
        return self.value(
            f"affine.apply affine_map<({names}) -> ({expression})>({', '.join(operands)})"
        )

    def place(self, buffer, column):
        """The text that names an element of this block's row."""
        whole = self.type(buffer)
        if self.random.random() >= self.viewing:
            return f"{buffer.name}[%row, {column}] : {whole}"
        kind = self.random.choice(["row", "every other", "flat", "square", "turned", "cast"])
        if kind == "row":
            seen = self.type(buffer, "64", ", strided<[1], offset: ?>")
            view, indices = f"subview {buffer.name}[%row, 0] [1, 64] [1, 1] : {whole} to", [column]
        elif kind == "every other":
            seen = self.type(buffer, "3x32", ", strided<[64, 2], offset: ?>")
            first = self.affine("i mod 2", column)
            view = f"subview {buffer.name}[0, {first}] [3, 32] [1, 2] : {whole} to"
            indices = ["%row", self.affine("i floordiv 2", column)]
        elif kind == "flat":
            seen = self.type(buffer, "192")
            view = f"collapse_shape {buffer.name} [[0, 1]] : {whole} into"
            indices = [self.affine("i * 64 + j", "%row", column)]
        elif kind == "square":
            seen = self.type(buffer, "3x8x8")
            view = f"expand_shape {buffer.name} [[0], [1, 2]] output_shape [3, 8, 8] : {whole} into"
            indices = ["%row", self.affine("i floordiv 8", column), self.affine("i mod 8", column)]
        elif kind == "turned":
            seen = self.type(buffer, "64x3", ", strided<[1, 64]>")
            view = f"reinterpret_cast {buffer.name} to offset: [0], sizes: [64, 3], strides: [1, 64] : {whole} to"
            indices = [column, "%row"]
        else:
            seen = self.type(buffer, "?x?")
            view, indices = f"cast {buffer.name} : {whole} to", ["%row", column]
        return f"{self.value(f'memref.{view} {seen}')}[{', '.join(indices)}] : {seen}"

    def load(self, buffer, column):
        return self.value(f"memref.load {self.place(buffer, column)}")

    def store(self, value, buffer, column):
        self.lines.append(f"memref.store {value}, {self.place(buffer, column)}")

    def pair(self):
        """The positions of two buffers of one type, and that type."""
        pairs = itertools.combinations(enumerate(self.buffers), 2)
        (i, first), (j, _) = self.random.choice(
            [p for p in pairs if p[0][1].space == p[1][1].space]
        )
        return i, j, self.type(first)

    def rename(self, positions, names):
        for position, name in zip(positions, names, strict=True):
            self.buffers[position] = self.buffers[position]._replace(name=name)

    def swap_if(self, condition):
        i, j, kind = self.pair()
        p, q = self.buffers[i].name, self.buffers[j].name
        if self.random.random() < 0.5:
            names = [
                self.value(f"arith.select {condition}, {x}, {y} : {kind}")
                for x, y in [(q, p), (p, q)]
            ]
        else:
            both = f"%v{next(self.numbers)}"
            self.lines.append(
                f"{both}:2 = scf.if {condition} -> ({kind}, {kind}) {{ scf.yield {q}, {p} : {kind}, {kind} }}"
                f" else {{ scf.yield {p}, {q} : {kind}, {kind} }}"
            )
            names = [f"{both}#0", f"{both}#1"]
        self.rename((i, j), names)

    def update(self, column, scope):
        """Changes one element of one buffer, from itself and from anywhere in the others."""
        written, *others = self.random.sample(self.buffers, 3)
        total = self.load(written, column)
        for other in others[: self.random.randint(0, 2)]:
            where = self.random.choice(["i", "63 - i", "(i + 1) mod 64", "(i * 5) mod 64", "0"])
            total = self.value(
                f"arith.addi {total}, {self.load(other, self.affine(where, column))} : {self.element}"
            )
        factor = self.value(f"arith.constant {self.random.choice([3, 5, 7])} : {self.element}")
        total = self.value(f"arith.muli {total}, {factor} : {self.element}")
        self.store(
            self.value(f"arith.xori {total}, {self.random.choice(scope)} : {self.element}"),
            written,
            column,
        )

    def open_loop(self, mapping, most):
        """Returns a variable from 0 up to `most`."""
        variable = f"%i{next(self.numbers)}"
        if self.random.random() < self.striding:
            return self.open_long_loop(variable, mapping, most)
        lower = self.random.choice([0, 0, self.random.randrange(most)])
        upper = self.index(self.random.choice([most, self.random.randint(0, most)]))
        if self.random.random() < 0.25:
            upper = self.value(f"arith.minsi {upper}, %n : index")
        bounds = self.index(lower), upper, self.index(self.random.choice([1, 1, 2, 3]))
        if self.random.random() < 0.5:
            self.lines.append("scf.for {} = {} to {} step {} {{".format(variable, *bounds))
            return variable, f"}} {{passmill.mapping = {mapping}}}"
        self.lines.append("scf.forall ({}) = ({}) to ({}) step ({}) {{".format(variable, *bounds))
        return variable, f"}} {{mapping = [{mapping}]}}"

    def open_long_loop(self, variable, mapping, most):
        """Only one in every few of its iterations does anything."""
        few = self.random.choice([5, 20])
        upper = self.index(most * few)
        if self.random.random() < 0.5:
            # The same, but with no bound that the compiler can see.
            upper = self.value(f"arith.addi {upper}, {self.affine('i floordiv 100', '%n')} : index")
        self.lines.append(f"scf.forall ({variable}) in ({upper}) {{")
        turn = self.affine(f"i mod {few}", variable)
        busy = self.value(
            f"arith.cmpi eq, {turn}, {self.index(self.random.randrange(few))} : index"
        )
        self.lines.append(f"scf.if {busy} {{")
        return self.affine(f"i floordiv {few}", variable), f"}}\n}} {{mapping = [{mapping}]}}"

    def reverse_group(self, buffer, group, mapping):
        """Through a temporary that only the threads of this group share."""
        kind = self.type(Buffer("", self.random.choice(["", WORKGROUP])), "8")
        stage = self.value(f"memref.alloca() : {kind}")
        self.lines.append("scf.forall (%m) in (8) {")
        value = self.load(buffer, self.affine("i * 8 + j", group, "%m"))
        self.lines.append(f"memref.store {value}, {stage}[%m] : {kind}")
        self.lines += [f"}} {{mapping = [{mapping}]}}", "scf.forall (%m) in (8) {"]
        value = self.value(f"memref.load {stage}[{self.affine('7 - i', '%m')}] : {kind}")
        self.store(value, buffer, self.affine("i * 8 + j", group, "%m"))
        self.lines.append(f"}} {{mapping = [{mapping}]}}")

    def thread_loop(self, scope):
        if self.flat:
            column, end = self.open_loop("#gpu.thread<x>", 64)
            self.update(column, scope)
            self.lines.append(end)
            return
        outer, inner = self.random.sample(["#gpu.thread<x>", "#gpu.thread<y>", "#gpu.thread<z>"], 2)
        group, end = self.open_loop(outer, 8)
        buffer = self.random.choice(self.buffers)
        if self.random.random() < 0.15:
            self.reverse_group(buffer, group, inner)
        for _ in range(self.random.randint(1, 3)):
            # Each group has 8 elements of the buffer to itself.
            if self.random.random() < 0.3:
                column, inner_end = self.affine("i * 8 + 3", group), ""
                source = self.affine("i * 8 + 6", group)
            else:
                member, inner_end = self.open_loop(inner, 4)
                half = self.random.choice([0, 4])
                column = self.affine(f"i * 8 + j + {half}", group, member)
                source = self.affine(f"i * 8 + {7 - half} - j", group, member)
            total = self.value(
                f"arith.addi {self.load(buffer, column)}, {self.load(buffer, source)} : {self.element}"
            )
            self.store(
                self.value(f"arith.xori {total}, {self.random.choice(scope)} : {self.element}"),
                buffer,
                column,
            )
            self.lines.append(inner_end)
        self.lines.append(end)

    def serial_loop(self, depth, scope):
        step, last = f"%i{next(self.numbers)}", f"%v{next(self.numbers)}"
        head = f"scf.for {step} = {self.index(0)} to {self.index(3)} step {self.index(1)}"
        *carried, kind = self.pair() if self.random.random() < 2 * self.swapping else [None]
        if carried:
            p, q = (self.buffers[k].name for k in carried)
            head = f"{last}:2 = {head} iter_args({step}p = {p}, {step}q = {q}) -> ({kind}, {kind})"
            self.rename(carried, [f"{step}p", f"{step}q"])
        self.lines.append(head + " {")
        number = self.value(f"arith.index_cast {step} : index to {self.element}")
        self.statements(depth + 1, [*scope, number])
        if carried:
            self.lines.append(f"scf.yield {step}q, {step}p : {kind}, {kind}")
            self.rename(carried, [f"{last}#0", f"{last}#1"])
        self.lines.append("}")

    def statements(self, depth, scope):
        scope, outside = list(scope), list(self.buffers)
        for _ in range(self.random.randint(1, 4)):
            kind = self.random.choice(
                ["threads"] * 4 + ["once", "read", "ticket"] + ["if", "for"] * (depth < 2)
            )
            column = self.index(self.random.randrange(64))
            odd = self.value(f"arith.trunci {self.random.choice(scope)} : {self.element} to i1")
            if self.random.random() < self.swapping:
                self.swap_if(odd)
            if kind == "threads":
                self.thread_loop(scope)
            elif kind == "once":
                self.update(column, scope)
            elif kind == "read" or (kind == "ticket" and self.bits != 32):
                scope.append(self.load(self.random.choice(self.buffers), column))
            elif kind == "ticket":
                first = self.buffers[0]
                scope.append(
                    self.value(
                        f"memref.atomic_rmw addi {scope[0]}, {first.name}[%row, {column}] : (i32, {self.type(first)}) -> i32"
                    )
                )
            elif kind == "if":
                self.lines.append(f"scf.if {odd} {{")
                self.statements(depth + 1, scope)
                self.lines.append("} else {")
                self.statements(depth + 1, scope)
                self.lines.append("}")
            else:
                self.serial_loop(depth, scope)
        self.buffers = outside

    def copy(self, source, destination, combine):
        mapping = "[#gpu.thread<x>]" if self.flat else "[#gpu.thread<y>, #gpu.thread<x>]"
        self.lines.append(
            "scf.forall (%t) in (64) {" if self.flat else "scf.forall (%u, %w) in (8, 8) {"
        )
        column = "%t" if self.flat else self.affine("i * 8 + j", "%u", "%w")
        value = self.load(source, column)
        if combine:
            value = self.value(
                f"arith.addi {value}, {self.load(destination, column)} : {self.element}"
            )
        self.store(value, destination, column)
        self.lines.append(f"}} {{mapping = {mapping}}}")

    def temporaries(self, spaces):
        for space in spaces:
            kind = self.random.choice(["alloc", "alloca"]) if space else "alloca"
            name = self.value(f"memref.{kind}() : {self.type(Buffer('', space))}")
            self.buffers.append(Buffer(name, space))

    def text(self):
        arguments = ", ".join(f"{buffer.name}: {self.type(buffer)}" for buffer in self.buffers)
        self.lines = [f"func.func @nest(%n: index, {arguments}) {{"]
        spaces = [WORKGROUP, PRIVATE] + [self.random.choice([WORKGROUP, PRIVATE, ""])] * 2
        self.random.shuffle(spaces)
        self.temporaries(spaces[:2])
        rows = self.affine("i floordiv 100 + 3", "%n") if self.striding else "3"
        self.lines.append(f"scf.forall (%row) in ({rows}) {{")
        self.temporaries(spaces[2:])
        pairs = list(zip(itertools.cycle(self.buffers[:3]), self.buffers[3:]))
        for argument, temporary in pairs:
            self.copy(argument, temporary, combine=False)
        self.statements(0, [self.value(f"arith.index_cast %row : index to {self.element}")])
        for argument, temporary in pairs:
            self.copy(temporary, argument, combine=True)
        axis = self.random.choice("xyz")
        return "\n".join([*self.lines, f"}} {{mapping = [#gpu.block<{axis}>]}}", "return", "}"])
