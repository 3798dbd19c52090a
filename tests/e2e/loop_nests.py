"""Seeded random functions of mapped loops, each iteration of which is independent of its siblings.

@nest(%n: index, %a, %b, %c) works on three buffers of 3 rows, one for each block, of 64 elements.
"""

import itertools
import random

ROW = "memref<3x64xi32>"
TILE = "memref<3x64xi32, #gpu.address_space<workgroup>>"
OWN = "memref<3x64xi32, #gpu.address_space<private>>"


class Nest:
    def __init__(self, seed):
        self.random, self.lines, self.numbers = random.Random(seed), [], itertools.count()
        self.types = {"%a": ROW, "%b": ROW, "%c": ROW, "%tile": TILE, "%own": OWN}
        self.flat = self.random.random() < 0.5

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

    def load(self, buffer, column):
        return self.value(f"memref.load {buffer}[%row, {column}] : {self.types[buffer]}")

    def store(self, value, buffer, column):
        self.lines.append(f"memref.store {value}, {buffer}[%row, {column}] : {self.types[buffer]}")

    def update(self, column, scope):
        """Changes one element of one buffer, from itself and from anywhere in the others."""
        written, *others = self.random.sample(sorted(self.types), 3)
        total = self.load(written, column)
        for other in others[: self.random.randint(0, 2)]:
            where = self.random.choice(["i", "63 - i", "(i + 1) mod 64", "(i * 5) mod 64", "0"])
            total = self.value(
                f"arith.addi {total}, {self.load(other, self.affine(where, column))} : i32"
            )
        factor = self.value(f"arith.constant {self.random.choice([3, 5, 7])} : i32")
        total = self.value(f"arith.muli {total}, {factor} : i32")
        self.store(
            self.value(f"arith.xori {total}, {self.random.choice(scope)} : i32"), written, column
        )

    def open_loop(self, mapping, most):
        """Returns a variable from 0 up to `most`."""
        variable = f"%i{next(self.numbers)}"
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

    def thread_loop(self, scope):
        if self.flat:
            column, end = self.open_loop("#gpu.thread<x>", 64)
            self.update(column, scope)
            self.lines.append(end)
            return
        outer, inner = self.random.sample(["#gpu.thread<x>", "#gpu.thread<y>", "#gpu.thread<z>"], 2)
        group, end = self.open_loop(outer, 8)
        buffer = self.random.choice(sorted(self.types))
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
                f"arith.addi {self.load(buffer, column)}, {self.load(buffer, source)} : i32"
            )
            self.store(
                self.value(f"arith.xori {total}, {self.random.choice(scope)} : i32"), buffer, column
            )
            self.lines.append(inner_end)
        self.lines.append(end)

    def statements(self, depth, scope):
        scope = list(scope)
        for _ in range(self.random.randint(1, 4)):
            kind = self.random.choice(
                ["threads"] * 4 + ["once", "read", "ticket"] + ["if", "for"] * (depth < 2)
            )
            column = self.index(self.random.randrange(64))
            if kind == "threads":
                self.thread_loop(scope)
            elif kind == "once":
                self.update(column, scope)
            elif kind == "read":
                scope.append(self.load(self.random.choice(sorted(self.types)), column))
            elif kind == "ticket":
                scope.append(
                    self.value(
                        f"memref.atomic_rmw addi {scope[0]}, %a[%row, {column}] : (i32, {ROW}) -> i32"
                    )
                )
            elif kind == "if":
                odd = self.value(f"arith.trunci {self.random.choice(scope)} : i32 to i1")
                self.lines.append(f"scf.if {odd} {{")
                self.statements(depth + 1, scope)
                self.lines.append("} else {")
                self.statements(depth + 1, scope)
                self.lines.append("}")
            else:
                step = f"%i{next(self.numbers)}"
                self.lines.append(
                    f"scf.for {step} = {self.index(0)} to {self.index(3)} step {self.index(1)} {{"
                )
                self.statements(
                    depth + 1, [*scope, self.value(f"arith.index_cast {step} : index to i32")]
                )
                self.lines.append("}")

    def copy(self, source, destination, combine):
        mapping = "[#gpu.thread<x>]" if self.flat else "[#gpu.thread<y>, #gpu.thread<x>]"
        self.lines.append(
            "scf.forall (%t) in (64) {" if self.flat else "scf.forall (%u, %w) in (8, 8) {"
        )
        column = "%t" if self.flat else self.affine("i * 8 + j", "%u", "%w")
        value = self.load(source, column)
        if combine:
            value = self.value(f"arith.addi {value}, {self.load(destination, column)} : i32")
        self.store(value, destination, column)
        self.lines.append(f"}} {{mapping = {mapping}}}")

    def text(self):
        self.lines = [f"func.func @nest(%n: index, %a: {ROW}, %b: {ROW}, %c: {ROW}) {{"]
        self.lines += [f"%tile = memref.alloc() : {TILE}", f"%own = memref.alloc() : {OWN}"]
        self.lines.append("scf.forall (%row) in (3) {")
        self.copy("%a", "%tile", combine=False), self.copy("%b", "%own", combine=False)
        self.statements(0, [self.value("arith.index_cast %row : index to i32")])
        self.copy("%tile", "%c", combine=True), self.copy("%own", "%b", combine=True)
        axis = self.random.choice("xyz")
        return "\n".join([*self.lines, f"}} {{mapping = [#gpu.block<{axis}>]}}", "return", "}"])
