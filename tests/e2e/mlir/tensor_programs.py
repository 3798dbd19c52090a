"""Random functions on tensors of i32, whose arithmetic wraps, and so is exact in any order."""

import random

import numpy as np

from harness.tensors import Function

SIZES = [1, 2, 3, 4, 5, 8, 12, 16, 17, 32, 33, 64, 70, 130, 300, 1100, 5000]
MOST_ELEMENTS = 40_000


class RandomFunction(Function):
    def __init__(self, seed):
        super().__init__()
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.share_dynamic = self.random.choice([0, 0, 0.5, 1])
        self.made = [self.operand(self.shape(self.random.choice([1, 2, 2, 2, 3, 3, 4])), False)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        steps += [self.step_binary] * 4 + [self.step_reduce, self.step_normalize, self.step_matmul]
        wanted = self.random.randint(2, 9)
        while len(self.made) < wanted:
            a = self.random.choice(self.made[-2:] + self.made[-1:] * 3 + self.made[:1])
            made = self.random.choice(steps)(a) if a.rank else self.step_binary(a)
            if made and made.value.size <= 4 * MOST_ELEMENTS:
                self.made.append(made)
        self.returning(self.made[-1], *self.random.choices(self.made, k=self.random.randint(0, 2)))

    def shape(self, rank, most=MOST_ELEMENTS):
        while np.prod(shape := self.random.choices(SIZES, k=rank), dtype=object) > max(most, 1):
            pass
        return shape

    def operand(self, shape, may_be_old=True):
        alike = [t for t in self.made if [*t.value.shape] == [*shape]] if may_be_old else []
        if alike and self.random.random() < 0.6:
            return self.random.choice(alike)
        value = np.asarray(self.numbers.integers(-9, 10, shape), np.int32)
        if may_be_old and self.random.random() < 0.25:
            return self.constant(value, resource=self.random.random() < 0.5)
        chance = self.share_dynamic
        dynamic = [axis for axis, n in enumerate(shape) if n > 1 and self.random.random() < chance]
        return self.argument(value, dynamic)

    def axis(self, a):
        return self.random.randrange(a.rank)

    def axes(self, a):
        return self.random.sample(range(a.rank), self.random.choice([1, 1, self.axis(a) + 1]))

    def operation(self):
        return self.random.choice(["add", "add", "sub", "mul", "max", "min"])

    def step_binary(self, a):
        shape = [1 if self.random.random() < 0.2 else n for n in a.value.shape]
        b = self.operand(shape[self.random.choice([0, 0, 0, 1, 2]) :])
        return self.binary(self.operation(), a, b, into=a if self.random.random() < 0.2 else None)

    def step_index(self, a):
        return self.plus_index(a, self.axis(a))

    def step_reduce(self, a):
        name = self.random.choice(["add", "add", "max", "min"])
        return self.reduce(name, a, self.axes(a), keep=self.random.random() < 0.3)

    def step_normalize(self, a):
        axes = [a.rank - 1] if self.random.random() < 0.5 else self.axes(a)
        reduced = self.reduce(self.random.choice(["add", "max"]), a, axes, keep=True)
        return self.binary(self.operation(), a, reduced)

    def step_matmul(self, a):
        if a.rank not in (2, 3):
            return None
        *batch, rows, depth = a.value.shape
        [columns] = self.shape(1, MOST_ELEMENTS * min(rows, depth) // a.value.size)
        onto = self.operand([*batch, rows, columns]) if self.random.random() < 0.3 else None
        return self.matmul(a, self.operand([*batch, depth, columns]), onto)

    def step_convolve(self, a):
        if a.rank != 4 or a.value.shape[1] > 70:
            return None
        window = [self.random.randint(1, min(3, n)) for n in a.value.shape[2:]]
        weights = self.operand([self.random.choice([1, 3, 8]), a.value.shape[1], *window])
        return self.convolve(a, weights)

    def step_transpose(self, a):
        return self.transpose(a, self.random.sample(range(a.rank), a.rank))

    def window(self, a):
        axis, step = self.axis(a), self.random.choice([1, 1, 2, 3])
        size = a.value.shape[axis]
        start = self.random.choice([0, size // 2, self.random.randrange(size)])
        most = len(range(start, size, step))
        return axis, start, step, self.random.choice([most, self.random.randint(1, most)])

    def step_slice(self, a):
        return self.slice(a, *self.window(a))

    def step_insert(self, a):
        axis, start, step, count = self.window(a)
        part = self.slice(a, axis, 0, 1, count)
        if self.random.random() < 0.7:
            part = self.binary("add", part, 7)
        return self.insert(part, a, axis, start, step)

    def step_pad(self, a):
        return self.pad(a, *(self.random.choices([0, 0, 1, 4], k=a.rank) for _ in range(2)))

    def step_concatenate(self, a):
        return self.concatenate(a, self.binary("mul", a, 3), self.axis(a))

    def step_collapse(self, a):
        return self.collapse(a, self.random.randrange(a.rank - 1)) if a.rank > 1 else None

    def step_expand(self, a):
        axis = self.axis(a)
        inner = self.random.choice([n for n in SIZES if a.value.shape[axis] % n == 0])
        return self.expand(a, axis, inner) if a.rank < 4 else None

    def step_gather(self, a):
        if a.rank != 2:
            return None
        [count] = self.shape(1, MOST_ELEMENTS // a.value.shape[1])
        rows = self.numbers.integers(0, len(a.value), count).astype(np.int32)
        return self.gather(a, self.argument(rows))
