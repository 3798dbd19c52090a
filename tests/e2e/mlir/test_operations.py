"""The operations of arith, math, index and vector mean what MLIR's reference says."""

import functools
import re

import pytest

from e2e.mlir.vector_operations import RESTATED, VectorSweep
from harness.devices import EVERYWHERE, Program, Sequential
from harness.hosts import FOUR_LANES
from harness.operations import FLOATS, INTEGERS, Sweep
from harness.places import LLVM

SHAPED = [("i1", (2,)), ("i4", (2,)), ("i32", (2,)), ("i8", (2, 1)), ("bf16", (2,)), ("f32", (2,))]
VECTOR_ELEMENTS = ["i32", "f32", "i8", "f16"]
# What MLIR's lowering for the CPU lacks, rounds twice or otherwise gets wrong.
NOT_ON_THE_CPU = (
    r"ipowi|clampf|scaling|isinf|isnormal|addui_extended.*index|truncf %a \w|itofp.*bf16|truncf.*f64.*f16"
    r"|math\.(expm1|log1p)|index\.(ceil|floor)divs|imumf"
)

# Each makes %r of %x and the buffer %m.
REFUSED = {
    "vector.print": "vector.print %x : f32 %r = arith.negf %x : f32",
    "vector.vscale": "%n = vector.vscale %r = memref.load %m[%n] : memref<4xf32>",
    "vector.type_cast": "%c = vector.type_cast %m : memref<4xf32> to memref<vector<4xf32>> %s = memref.load %c[] : memref<vector<4xf32>> %r = vector.extract %s[%t] : f32 from vector<4xf32>",
}
# No GPU has the types of their operands.
SCALABLE = {"vector.scalable.extract", "vector.scalable.insert"}


@functools.cache
def sweep_of(kind, shape, index_bits):
    return Sweep(kind, shape, index_bits)


def test_no_operation_is_left_out():
    defined = set()
    for dialect in ["Arith", "Math", "Index", "Vector"]:
        header = LLVM.parent / f"include/mlir/Dialect/{dialect}/IR/{dialect}Ops.h.inc"
        defined |= set(
            re.findall(rf'StringLiteral\("({dialect.lower()}\.\S+)"', header.read_text())
        )
    swept = {case.name for kind in ["i32", "index", "f32"] for case in sweep_of(kind, (), 32).cases}
    swept |= set(re.findall(r"(?<!#)vector\.\w+", "".join(t for t, _ in VectorSweep("f32").pieces)))
    # The custom form of vector.mask leaves its vector.yield out.
    assert swept | set(REFUSED) | SCALABLE | {"vector.yield"} == defined


@pytest.mark.parametrize("kind", ["i4", "i64", "index", "f32", "f64"])
def test_the_definitions_agree_with_mlir_on_the_cpu(folder, kind):
    sweep = Sweep(kind, wanted=lambda case: not re.search(NOT_ON_THE_CPU, case.text))
    assert not sweep.faults(Sequential(sweep.module(), folder))


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize(
    ("kind", "shape"), [*((kind, ()) for kind in [*INTEGERS, *FLOATS]), *SHAPED], ids=str
)
def test_elementwise_operations(compiler, monkeypatch, device, kind, shape):
    if kind == "f64":
        monkeypatch.setenv(*FOUR_LANES)
    vulkan = device == "lavapipe"
    sweep = sweep_of(kind, shape, 32 if vulkan else 64)
    faults = sweep.faults(Program(compiler, sweep.module(), device), flushes=vulkan)
    assert not faults, "\n".join(faults)


@pytest.fixture(scope="module")
def on_the_cpu(session_folder):
    @functools.cache
    def results(element):
        sweep = VectorSweep(element)
        return Sequential(sweep.module(), session_folder)("sweep", *sweep.arguments())[1]

    return results


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("element", VECTOR_ELEMENTS)
def test_vector_operations(compiler, on_the_cpu, device, element):
    sweep = VectorSweep(element)
    _, got = Program(compiler, sweep.module(), device)("sweep", *sweep.arguments())
    faults = sweep.faults(got, on_the_cpu(element))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("device", EVERYWHERE)
def test_vector_operations_that_the_cpu_lacks(compiler, folder, device):
    sweep, same = (VectorSweep("f32", [(row[n], row[2]) for row in RESTATED]) for n in (0, 1))
    _, got = Program(compiler, sweep.module(), device)("sweep", *sweep.arguments())
    faults = sweep.faults(got, Sequential(same.module(), folder)("sweep", *same.arguments())[1])
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", REFUSED)
def test_an_operation_that_vulkan_lacks_is_refused_by_name_and_line(compiler, name):
    module = f"""func.func @f(%m: memref<4xf32>, %x: f32) {{ scf.forall (%t) in (4) {{
{REFUSED[name]}
memref.store %r, %m[%t] : memref<4xf32>
}} {{mapping = [#gpu.thread<x>]}}
return
}}"""
    result = compiler(module, "vulkan")
    assert name in result.error and result.diagnostics[0]["line"] == 2
