"""What a code object or a cubin holds, in a form that does not depend on where things were placed.

An address becomes the name of what is there. Splitting may copy a private definition, so a name has a
set of contents, in which equal copies are one.
"""

import re
import struct
import tempfile
from collections import defaultdict, namedtuple

from harness.binaries import tool
from harness.commands import output
from harness.places import LLVM
from harness.requirements import require
from harness.triton import TRITON

Section = namedtuple("Section", "name kind flags address offset size link info")
Symbol = namedtuple("Symbol", "kind binding visibility name size section value")
KINDS, BINDINGS = {1: "OBJECT", 2: "FUNC"}, {0: "LOCAL", 1: "GLOBAL", 2: "WEAK", 10: "UNIQUE"}
SYMTAB, RELA, NOBITS, REL = 2, 4, 8, 9
AMDGPU = 224


def plain_names(text):
    """Without what only numbers things, or hashes a path or a part."""
    text = re.sub(r"\$[0-9A-F]{12}|(?<=_cuid)_\w+|(?<=\.str)\.\d+", "", text)
    return re.sub(r"__internal_\d+_|(?<=_str)(?:_\$_|\$2E)?\d+\b", "", text)


def _cuda_tool(name):
    return require((TRITON / "bin" / name).exists() and TRITON / "bin" / name, name)


class Elf:
    def __init__(self, data):
        self.data = data
        (table,) = struct.unpack_from("<Q", data, 0x28)
        count, names = struct.unpack_from("<HH", data, 0x3C)
        rows = [
            Section(*struct.unpack_from("<IIQQQQII", data, table + 64 * i)) for i in range(count)
        ]
        self.sections = [row._replace(name=self._string(rows[names], row.name)) for row in rows]
        self.symbols = [
            Symbol(
                KINDS.get(info & 15),
                BINDINGS[info >> 4],
                other,
                plain_names(self._string(self.sections[section.link], name)),
                size,
                index,
                value,
            )
            for section in self.sections
            if section.kind == SYMTAB
            for name, info, other, index, value, size in struct.iter_unpack(
                "<IBBHQQ", self.contents(section)
            )
        ]

    def _string(self, table, at):
        return self.data[table.offset + at : self.data.index(0, table.offset + at)].decode()

    def contents(self, section):
        if section.kind == NOBITS:
            return bytes(section.size)
        return self.data[section.offset : section.offset + section.size]

    def defined(self, kind=None):
        return [
            symbol
            for symbol in self.symbols
            if symbol.kind
            and kind in (None, symbol.kind)
            and 0 < symbol.section < len(self.sections)
        ]

    def bytes_of(self, symbol):
        section = self.sections[symbol.section]
        return self.contents(section)[symbol.value - section.address :][: symbol.size]

    def relocations(self):
        """Rows of the section that is patched, the place, the symbol's number and the addend."""
        for section in self.sections:
            if section.kind in (REL, RELA):
                layout = "<QQq" if section.kind == RELA else "<QQ"
                for place, info, *addend in struct.iter_unpack(layout, self.contents(section)):
                    yield section.info, place, info >> 32, sum(addend)

    def read_with(self, *command):
        with tempfile.NamedTemporaryFile() as file:
            file.write(self.data)
            file.flush()
            return tool(*command, file.name)


class _CodeObject(Elf):
    def __init__(self, data):
        super().__init__(data)
        listing = self.read_with(LLVM / "llvm-readelf", "--dyn-relocations")
        rows = re.findall(r"(?m)^([0-9a-f]{16}) +\w+ +R_\w+ +(\w+)(?: +(\S+) \+ (\w+))?", listing)
        self.pointers = {}
        for place, value, name, addend in rows:
            target = (
                f"{plain_names(name)}+{int(addend, 16)}" if name else self.name_of(int(value, 16))
            )
            self.pointers[int(place, 16)] = target

    def name_of(self, address):
        for symbol in self.defined():
            if symbol.value <= address < symbol.value + symbol.size:
                return f"{symbol.name}+{address - symbol.value}"
        if address in self.pointers:
            return f"&{self.pointers[address]}"
        # A private constant has no symbol, and so no known end.
        for section in self.sections:
            if section.address <= address < section.address + section.size:
                start = self.contents(section)[address - section.address :][:4]
                return f"{section.name}:{start.hex()}"
        return "between sections"

    def functions(self):
        listing = self.read_with(LLVM / "llvm-objdump", "-dz")
        rows = re.findall(r"(?m)^\t(.*?)\s*// ([0-9A-F]+):", listing)
        code, after_getpc = {}, {}
        for text, address in ((text, int(address, 16)) for text, address in rows):
            if found := re.match(r"s_getpc_b64 s\[(\d+):(\d+)\]", text):
                after_getpc = dict.fromkeys(found.groups(), address + 4)
            elif (found := re.match(r"(s_addc?_u32 s(\d+), s\2), (?:lit\()?(-?\w+)", text)) and (
                pc := after_getpc.pop(found[2], None)
            ):
                distance = (int(found[3], 0) + 2**31) % 2**32 - 2**31
                text = found[1] if "addc" in text else f"{found[1]}, {self.name_of(pc + distance)}"
            code[address] = text
        for symbol in self.defined("FUNC"):
            words = range(symbol.value, symbol.value + symbol.size, 4)
            yield symbol.name, tuple(code[address] for address in words if address in code)

    def variables(self):
        for symbol in self.defined("OBJECT"):
            if not symbol.name.endswith(".kd"):
                places = range(symbol.value, symbol.value + symbol.size, 8)
                yield symbol.name, (self.bytes_of(symbol), *map(self.pointers.get, places))

    def resources(self):
        notes = self.read_with(LLVM / "llvm-readelf", "--notes")
        kernels, _, rest = notes.partition("amdhsa.kernels:")[2].partition("\namdhsa.")
        yield "interface", "target", tuple(rest.partition("\n...")[0].split())
        count = r"\.(?:[asv]gpr_(?:spill_)?count|private_segment_fixed_size): +(\d+)"
        for entry in kernels.split("\n  - ")[1:]:
            name = re.search(r"\.symbol: +(\S+)\.kd", entry)[1]
            descriptor = next(s for s in self.symbols if s.name == name + ".kd")
            shared, private, arguments, code, rsrc3, rsrc1, flags = struct.unpack(
                "<III4xq20xII12s", self.bytes_of(descriptor)
            )
            # The low bits of those two words count registers.
            granules = rsrc3 & 63, rsrc1 & 63, rsrc1 >> 6 & 15
            yield "usage", name, (private, *granules, *map(int, re.findall(count, entry)))
            fields = (
                shared,
                arguments,
                self.name_of(descriptor.value + code),
                rsrc3 >> 6,
                rsrc1 >> 10,
            )
            yield "interface", name, (*fields, flags, *re.sub(count, "", entry).split())


class _Cubin(Elf):
    def __init__(self, data):
        super().__init__(data)
        self.pointers = {
            (section, place): f"{self.symbols[symbol].name}+{addend}"
            for section, place, symbol, addend in self.relocations()
        }

    def _constant(self, found):
        """Bank 3 has the module's constants, and bank 4 the addresses of its variables."""
        names = [section.name for section in self.sections]
        section, place = names.index(f".nv.constant{found[1]}"), int(found[3], 16)
        if pointer := self.pointers.get((section, place & ~7)):
            return f"c[{found[2]}&{pointer}][{place & 7}]"
        for symbol in self.defined("OBJECT"):
            if symbol.section == section and 0 <= place - symbol.value < symbol.size:
                return f"c[{found[2]}{symbol.name}][{place - symbol.value}]"
        return found[0]

    def _callee(self, found):
        """A call of the driver takes its target from bank 4, through a register."""
        constant = re.match(r"c\[0x(4)\]\[()(0x\w+)\]", f"c[0x4][{found[3]}]")
        return f"{found[1]}{self._constant(constant)}"

    def functions(self):
        listing = self.read_with(_cuda_tool("nvdisasm"), "-c")
        for name, body in re.findall(
            r"(?ms)^\.text\.(\S+):$(.*?)(?=^//-|\Z)", plain_names(listing)
        ):
            labels = re.findall(r"(?m)^(\.L_\w+):", body)
            body = re.sub(r"\.L_\w+", lambda m, own=labels: f"L{own.index(m[0])}", body)
            body = re.sub(r"c\[0x([34])\]\[(\w+\+|)(0x\w+)\]", self._constant, body)
            loaded = r"(MOV (R\d+), )(0x\w+)(?= ;(?:(?!.*\b\2\b).*\n)*.*c\[0x4\]\[\2\])"
            body = re.sub(loaded, self._callee, body)
            lines = re.findall(r"(?m)^\s*/\*\w+\*/\s+(.*?) *;|^(L\d+):", body)
            yield name, tuple(map("".join, lines))

    def variables(self):
        for symbol in self.defined("OBJECT"):
            places = range(symbol.value, symbol.value + symbol.size, 8)
            pointers = (self.pointers.get((symbol.section, place)) for place in places)
            yield symbol.name, (self.bytes_of(symbol), *pointers)
        for section in self.sections:
            if re.match(r"\.nv\.constant[02]\.", section.name):
                yield plain_names(section.name), (self.contents(section),)

    def resources(self):
        usage = plain_names(self.read_with(_cuda_tool("cuobjdump"), "-res-usage"))
        for name, line in re.findall(r"Function (\S+):\n(.*)", usage):
            yield "usage", name, tuple(map(int, re.findall(r":(\d+)", line)))
        # The arguments' places and sizes, the limit of a block and the like. Attributes 10 and 15
        # are left out, since they hold symbols' numbers.
        for section in self.sections:
            if section.name.startswith(".nv.info."):
                rest, attributes = self.contents(section), []
                while rest:
                    end = 4 + (rest[0] == 4) * struct.unpack_from("<H", rest, 2)[0]
                    attributes += [rest[:end].hex()] * (rest[1] not in (10, 15))
                    rest = rest[end:]
                yield "interface", plain_names(section.name), tuple(attributes)


def describe_ptx(host_object, chip):
    """The functions of the PTX that an object embeds for a chip, as `describe` has them."""
    text = tool(_cuda_tool("cuobjdump"), "-ptx", "-arch", chip, host_object)
    text = re.sub(r"//.*|(?<=__BB)\d+|(?<=__local_depot)\d+", "", plain_names(text))
    found = defaultdict(set)
    for head in re.finditer(r"\.(?:entry|func) (?:\([^)]*\) )?([\w$]+)[^;{]*\{", text):
        end = head.end()
        while text.count("{", head.start(), end) > text.count("}", head.start(), end):
            end = text.index("}", end) + 1
        lines = text[head.start(1) : end].split(";")
        found["PTX", head[1]].add(tuple(" ".join(line.split()) for line in lines))
    return dict(found)


def describe(binary):
    """Sets of tuples, by the kind of thing and its name."""
    is_amd = struct.unpack_from("<H", binary, 18)[0] == AMDGPU
    elf = _CodeObject(binary) if is_amd else _Cubin(binary)
    found = defaultdict(set)
    found["header", "ABI and chip"].add((binary[:16], binary[48:52]))
    for symbol in elf.defined():
        if symbol.binding != "LOCAL" and "$" not in symbol.name:
            found["symbol", symbol.name].add(symbol[:3])
    for name, instructions in elf.functions():
        found["code", name].add(instructions)
    for name, contents in elf.variables():
        found["data", name].add(contents)
    for kind, name, contents in elf.resources():
        found[kind, name].add(contents)
    return dict(found)


def source_stamps(cubin):
    """The time and the size that a cubin's line tables give for each source file."""
    printed = output("readelf", "--debug-dump=rawline", cubin)
    rows = re.findall(r"^  \d+\t\d+\t(\d+)\t(\d+)\t", printed, re.M)
    return [(int(time), int(size)) for time, size in rows]
