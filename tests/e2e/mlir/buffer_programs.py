"""Random loop nests on buffers. The sequential ones may depend on their own iterations in any way."""

import random

from harness.devices import numbers

RANKS = {"%a": 2, "%b": 2, "%c": 2, "%u": 1, "%v": 1, "%s": 0}
TEMPORARIES = {"%t": 2, "%w": 1}


class RandomLoops:
    def __init__(self, seed):
        self.random, self.seed, self.count = random.Random(seed), seed, 0
        self.size = self.random.choice([3, 8, 20, 37])
        self.dynamic = self.random.random() < 0.3
        self.lines = [f"%c{n} = arith.constant {n} : index" for n in range(3)]
        self.lines.append("%seven = arith.constant 7 : i32")
        self.lines.append(f"%n = memref.dim %a, %c0 : {self.type('%a')}")
        self.lines.append("%last = arith.subi %n, %c1 : index")
        for name, rank in TEMPORARIES.items():
            sizes = ", ".join(["%n"] * rank * self.dynamic)
            self.lines.append(f"{name} = memref.alloc({sizes}) : {self.type(name)}")
            self.lines.append(f"linalg.fill ins(%seven : i32) outs({name} : {self.type(name)})")
        for _ in range(self.random.randint(1, 4)):
            self.random.choice([self.nest] * 5 + [self.copy])()
        arguments = ", ".join(f"{name}: {self.type(name)}" for name in RANKS)
        self.text = "\n".join([f"func.func @f({arguments}) {{", *self.lines, "return", "}"])

    def arguments(self):
        return [
            numbers("int32", *[self.size] * rank, seed=self.seed + n)
            for n, rank in enumerate(RANKS.values())
        ]

    def type(self, buffer):
        size = "?" if self.dynamic else self.size
        return f"memref<{f'{size}x' * (RANKS | TEMPORARIES)[buffer]}i32>"

    def name(self):
        self.count += 1
        return f"%x{self.count}"

    def add(self, operation):
        self.lines.append(f"{(name := self.name())} = {operation}")
        return name

    def copy(self):
        rank = self.random.choice([1, 2])
        a, b = self.random.sample([n for n, r in (RANKS | TEMPORARIES).items() if r == rank], 2)
        self.lines.append(f"memref.copy {a}, {b} : {self.type(a)} to {self.type(b)}")

    def index(self, variables):
        variable = self.random.choice(variables or ["%c1"])
        if self.random.random() < 0.85:
            return variable
        if self.affine:
            mirror = f"affine_map<(i) -> ({self.size - 1} - i)>"
            return self.add(f"affine.apply {mirror}({variable})")
        return self.random.choice(["%c2", self.add(f"arith.subi %last, {variable} : index")])

    def element(self, buffer, variables):
        indices = [self.index(variables) for _ in range((RANKS | TEMPORARIES)[buffer])]
        if len(variables) > 1 and len(set(indices)) < len(indices):
            indices = self.random.sample(variables, 2)
        return f"{buffer}[{', '.join(indices)}] : {self.type(buffer)}"

    def load(self, element):
        return self.add(f"{'affine' if self.affine else 'memref'}.load {element}")

    def combine(self, a, b):
        operation = self.random.choice(["addi", "addi", "subi", "muli", "maxsi", "xori"])
        return self.add(f"arith.{operation} {a}, {b} : i32")

    def value(self, variables, readable, depth=2):
        choice = self.random.random()
        if depth == 0 or choice < 0.3:
            return self.load(self.element(self.random.choice(readable), variables))
        if choice < 0.8 or len(variables) > 2 or self.affine:
            return self.combine(*(self.value(variables, readable, depth - 1) for _ in range(2)))
        first = self.value(variables, readable, 0)
        total, k, state = self.name(), self.name(), self.name()
        self.lines.append(f"{total} = scf.for {k} = {self.bounds(variables)} ")
        self.lines.append(f"iter_args({state} = {first}) -> i32 {{")
        term = self.value([*variables, k], readable, depth - 1)
        self.lines.append(f"scf.yield {self.combine(state, term)} : i32 }}")
        return total

    def bounds(self, variables):
        first = self.random.choice(["%c0"] * 8 + ["%c1", *variables[:1]])
        return f"{first} to %n step {self.random.choice(['%c1'] * 8 + ['%c2'])}"

    def nest(self):
        kind = self.random.choice(["affine", "for", "for", "parallel", "parallel", "forall"])
        self.affine = kind == "affine"
        buffers = RANKS | TEMPORARIES
        own = [self.name() for _ in range(self.random.choice([1, 2]))]
        if kind in ("affine", "for"):
            self.sequential([], [*buffers], [*buffers], self.random.randint(1, 3))
            return
        listed, zeros, ends, ones = (
            ", ".join(words) for words in (own, *([w] * len(own) for w in ("%c0", "%n", "%c1")))
        )
        self.lines.append(
            f"scf.forall ({listed}) in ({ends}) {{"
            if kind == "forall"
            else f"scf.parallel ({listed}) = ({zeros}) to ({ends}) step ({ones}) {{"
        )
        written = self.random.sample([name for name in buffers if buffers[name] >= len(own)], 2)
        readable = [name for name in buffers if name not in written]
        for buffer in written[: self.random.choice([1, 1, 2])]:
            inner = [self.name()] * (buffers[buffer] > len(own) or self.random.random() < 0.3)
            self.lines += [f"scf.for {k} = {self.bounds(own)} {{" for k in inner]
            indices = self.random.sample([*own, *inner][: buffers[buffer]], buffers[buffer])
            element = f"{buffer}[{', '.join(indices)}] : {self.type(buffer)}"
            self.store(element, self.value([*own, *inner], readable))
            self.lines += ["}"] * len(inner)
        self.lines.append("}")

    def sequential(self, variables, readable, writable, depth):
        i = self.name()
        self.lines.append(
            f"affine.for {i} = 0 to {self.size} {{"
            if self.affine
            else f"scf.for {i} = {self.bounds(variables)} {{"
        )
        variables = [*variables, i]
        for place in range(3):
            if place == 1 and depth > 1:
                self.sequential(variables, readable, writable, depth - 1)
            elif place == 1 or self.random.random() < 0.2:
                value = self.value(variables, readable, 1)
                self.store(self.element(self.random.choice(writable), variables), value)
        self.lines.append("}")

    def store(self, element, value):
        if self.random.random() < 0.5:
            value = self.combine(self.load(element), value)
        self.lines.append(f"{'affine' if self.affine else 'memref'}.store {value}, {element}")
