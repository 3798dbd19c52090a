"""Seeded modules whose kernels share helpers, tables, workgroup memory, variables and pointers.

Each kernel takes (out, slots), runs as one block of THREADS, and writes its own row of `out`. Run in
order, they pass values through variables, and function pointers through `slots`.
"""

import random

THREADS = 4
KERNELS = 14
TABLE_LENGTH = 64


class SharingModule:
    def __init__(self, seed, target):
        self.random, self.amd = random.Random(seed), target.startswith("gfx")
        self.lines, self.values = [], 0
        self.tables, self.tiles, self.counters, self.states, self.helpers = [], [], [], [], []
        # What each helper reaches of the tiles, which a kernel must fill first.
        self.tiles_of, self.filled_slots, self.table_bytes = {}, [], []
        self.library = "__ockl_ctz_u32" if self.amd else "__nv_brev"
        self.lines.append(f"declare i32 @{self.library}(i32)")
        self.add_variables()
        for number in range(6):
            self.add_helper(number)
        for number in range(KERNELS):
            self.add_kernel(number)
        self.text = "\n".join(self.lines) + "\n"

    def name(self, stem, number):
        """Front ends tell local names apart by numbers."""
        return f"{stem}.{number}" if number else stem

    def add_variables(self):
        choose = self.random.choice
        for n in range(3):
            items = [self.random.getrandbits(31) for _ in range(TABLE_LENGTH)]
            linkage = choose(["internal", "private unnamed_addr", "linkonce_odr"])
            name = f"table{n}" if linkage == "linkonce_odr" else self.name("table", n)
            self.tables.append((name, space := choose([1, 4])))
            self.table_bytes.append(b"".join(i.to_bytes(4, "little") for i in items))
            listed = ", ".join(f"i32 {item}" for item in items)
            self.lines.append(
                f"@{name} = {linkage} addrspace({space}) constant [{TABLE_LENGTH} x i32] [{listed}]"
            )
            self.tiles.append(f"tile{n}")
            self.lines.append(
                f"@tile{n} = {choose(['internal', 'linkonce_odr'])} addrspace(3) global [{THREADS << n} x i32] undef"
            )
        for n in range(2):
            self.counters.append(f"counter{n}")
            linkage = choose(["", "weak_odr", "linkonce_odr"])
            self.lines.append(f"@counter{n} = {linkage} addrspace(1) global i32 {n}")
            self.states.append(self.name("state", n))
            self.lines.append(
                f"@{self.states[-1]} = internal addrspace(1) global [{THREADS} x i32] zeroinitializer"
            )

    def emit(self, instruction):
        self.values += 1
        self.lines.append(f"  %v{self.values} = {instruction}")
        return f"%v{self.values}"

    def begin(self, header):
        self.lines.append(header + " {")
        name = "amdgcn.workitem.id.x" if self.amd else "nvvm.read.ptx.sreg.tid.x"
        self.thread = self.emit(f"call i32 @llvm.{name}()")

    def element(self, name, space, index):
        at = self.emit(f"getelementptr i32, ptr addrspace({space}) {name}, i32 {index}")
        return f"ptr addrspace({space}) {at}"

    def mix(self, x, y):
        product = self.emit(f"mul i32 {x}, {self.random.getrandbits(16) | 1}")
        return self.emit(f"xor i32 {product}, {y}")

    def update(self, place, x):
        mixed = self.mix(self.emit(f"load volatile i32, {place}"), x)
        self.lines.append(f"  store volatile i32 {mixed}, {place}")
        return mixed

    def step(self, x, tiles):
        """One use of something shared. Adds to `tiles` those that it reaches."""
        kind = self.random.choice(["table", "tile", "helper", "helper"])
        if kind == "helper" and self.helpers:
            helper = self.random.choice(self.helpers)
            tiles |= self.tiles_of[helper]
            return self.emit(f"call i32 @{helper}(i32 {x}, i32 {self.random.getrandbits(8)})")
        if kind == "tile":
            tiles.add(tile := self.random.choice(self.tiles))
            return self.update(self.element(f"@{tile}", 3, self.thread), x)
        name, space = self.random.choice(self.tables)
        index = self.emit(f"and i32 {x}, {TABLE_LENGTH - 1}")
        return self.mix(x, self.emit(f"load i32, {self.element(f'@{name}', space, index)}"))

    def add_helper(self, number):
        linkage = self.random.choice(["internal", "linkonce_odr", "linkonce_odr", "weak_odr", ""])
        name = self.name("helper", number) if linkage == "internal" else f"helper{number}"
        inlining = self.random.choice(["noinline", ""])
        self.begin(f"define {linkage} i32 @{name}(i32 %x, i32 %c) {inlining}")
        tiles = set()
        self.lines += [f"  ret i32 {self.step(self.mix('%x', '%c'), tiles)}", "}"]
        self.helpers.append(name)
        self.tiles_of[name] = tiles

    def pass_a_pointer(self, x):
        slot = self.random.randrange(2)
        at = self.emit(f"getelementptr ptr, ptr addrspace(1) %slots, i32 {slot}")
        if slot in self.filled_slots:
            pointer = self.emit(f"load volatile ptr, ptr addrspace(1) {at}")
            return self.mix(x, self.emit(f"call i32 {pointer}(i32 {x})"))
        self.filled_slots.append(slot)
        callee = self.library if slot == 0 else "pointed_at"
        self.lines.append(f"  store volatile ptr @{callee}, ptr addrspace(1) {at}")
        return x

    def add_kernel(self, number):
        if number == 0:
            self.lines.append("define internal i32 @pointed_at(i32 %x) {")
            self.lines += [f"  ret i32 {self.mix('%x', 5)}", "}"]
        convention = "amdgpu_kernel" if self.amd else "ptx_kernel"
        self.begin(
            f"define {convention} void @k{number}(ptr addrspace(1) %out, ptr addrspace(1) %slots)"
        )
        start, tiles, x = len(self.lines), set(), self.thread
        for _ in range(30):
            x = self.mix(x, self.thread)
        for _ in range(3):
            x = self.step(x, tiles)
        counter = f"ptr addrspace(1) @{self.random.choice(self.counters)}"
        kind = self.random.choice(["add", "read", "state", "pointer", "pointer", "", ""])
        if kind == "add":
            self.emit(f"atomicrmw add {counter}, i32 {x} monotonic")
        elif kind == "read":
            x = self.mix(x, self.emit(f"load i32, {counter}"))
        elif kind == "state":
            x = self.update(self.element(f"@{self.random.choice(self.states)}", 1, self.thread), x)
        elif kind == "pointer":
            x = self.pass_a_pointer(x)
        for tile in sorted(tiles):
            x = self.update(self.element(f"@{tile}", 3, self.thread), x)
        index = self.emit(f"add i32 {self.thread}, {number * THREADS}")
        self.lines += [f"  store i32 {x}, {self.element('%out', 1, index)}", "  ret void", "}"]

        rest, self.lines = self.lines[start:], self.lines[:start]
        for tile in sorted(tiles):
            place = self.element(f"@{tile}", 3, self.thread)
            self.lines.append(f"  store volatile i32 {number}, {place}")
        self.lines += rest
