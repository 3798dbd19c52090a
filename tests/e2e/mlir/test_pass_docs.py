"""Each of passmill's own passes documents itself once, and its examples are tests."""

import json
import os
import re
import subprocess
import textwrap

import pytest

from harness.binaries import tool
from harness.modules import EXAMPLES
from harness.places import LLVM, ROOT

REFERENCE = ROOT / "docs/passes.md"
NAMES = re.findall(r"(?m)^## (\S+)$", REFERENCE.read_text())


def own_passes(compiler):
    passes = json.loads(compiler.daemon.run("passes", "--json").stdout)["passes"]
    return {entry["name"]: entry for entry in passes if entry["documentation"]}


def run_pass(compiler, module, pipeline):
    return compiler(module, None, "--emit=mlir", "--passes", pipeline).text


def test_the_reference_is_what_the_passes_say(compiler):
    text = "# passmill's MLIR passes\n\nThis is what `passmill passes NAME` prints for each.\n"
    for name in own_passes(compiler):
        text += f"\n## {name}\n\n```\n{compiler.daemon.run('passes', name).stdout}```\n"
    if os.environ.get("UPDATE_DOCS"):
        REFERENCE.write_text(text)
    assert REFERENCE.read_text() == text, "run: UPDATE_DOCS=1 scripts/test -k reference"


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_hold(compiler, folder, name):
    documentation = own_passes(compiler)[name]["documentation"]
    blocks = re.findall(r"(?m)^(before|after|unchanged).*\n((?:  .*\n)+)", documentation)
    assert {kind for kind, _ in blocks} == {"before", "after", "unchanged"}
    for kind, block in blocks:
        text = textwrap.dedent(block)
        if kind == "before":
            output = run_pass(compiler, text, name)
        elif kind == "after":
            lines = [re.sub(r" ?\.\.\. ?", "{{.*}}", line.strip()) for line in text.splitlines()]
            (folder / "checks").write_text("".join(f"CHECK: {line}\n" for line in lines))
            subprocess.run(
                [LLVM / "FileCheck", folder / "checks"], input=output, text=True, check=True
            )
        else:
            assert run_pass(compiler, text, name) == run_pass(compiler, text, "strip-debuginfo")


def test_shallow_store_drops_only_the_placeholders_store(compiler):
    text = run_pass(compiler, EXAMPLES / "mlir/extern-sincos.mlir", "shallow-store")
    assert text.count("call @ext_sincos") == text.count("memref.store") == 1
    assert re.search(r"(%\w+) = func.call @ext_exp.*\n.*memref.store \1,", text)


def test_out_parameters_are_in_result_order_and_replace_the_stores(compiler):
    text = run_pass(compiler, EXAMPLES / "mlir/extern-results.mlir", "results-to-out-params")
    views = dict(re.findall(r"(%\w+) = memref.subview (%arg\d)", text))
    operands = re.search(r"call @ext_divmod\((.*?)\)", text)[1].split(", ")
    assert [views[operand] for operand in operands[2:]] == ["%arg1", "%arg2"]
    assert "memref.store" not in text and text.count("{passmill.out}") == 2


AGREEMENT = {
    "arith": """func.func @f(%a: i32, %b: i32, %x: f32) -> f32 {
  %c = arith.ceildivsi %a, %b : i32
  %d = arith.cmpi slt, %c, %a : i32
  %y = arith.sitofp %c : i32 to f32
  %z = arith.select %d, %x, %y : f32
  return %z : f32
}""",
    "func": """func.func @g(%a: vector<4xi32>) -> vector<4xi32> {
  return %a : vector<4xi32>
}
func.func @f(%a: vector<4xi32>) -> vector<4xi32> {
  %b = func.call @g(%a) : (vector<4xi32>) -> vector<4xi32>
  return %b : vector<4xi32>
}""",
    "gpu": """gpu.module @m {
  gpu.func @k(%x: memref<8xi32>) kernel attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [8, 1, 1]>} {
    %t = gpu.thread_id x
    %b = gpu.block_id y
    %v = arith.index_cast %b : index to i32
    memref.store %v, %x[%t] : memref<8xi32>
    gpu.return
  }
}""",
    "index": """func.func @f(%a: index, %b: index) -> i1 {
  %c = index.mul %a, %b
  %d = index.maxs %c, %a
  %e = index.cmp ult(%d, %b)
  return %e : i1
}""",
    "memref": """func.func @f(%x: memref<12x4xf32>, %y: memref<8xvector<4xf32>>, %i: index) -> vector<4xf32> {
  %v = memref.load %x[%i, %i] : memref<12x4xf32>
  memref.store %v, %x[%i, %i] : memref<12x4xf32>
  %w = memref.load %y[%i] : memref<8xvector<4xf32>>
  return %w : vector<4xf32>
}""",
    "scf": """func.func @f(%n: index, %go: i1, %x: f32) -> f32 {
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %sum = scf.for %i = %c1 to %c9 step %c1 iter_args(%s = %x) -> f32 {
    %t = scf.if %go -> f32 {
      %u = arith.addf %s, %x : f32
      scf.yield %u : f32
    } else {
      scf.yield %s : f32
    }
    scf.yield %t : f32
  }
  return %sum : f32
}""",
    "ub": "func.func @f() -> i32 {\n%p = ub.poison : i32\nreturn %p : i32\n}",
    "vector": """func.func @f(%a: vector<8xf32>, %b: vector<4xf32>, %x: f32) -> f32 {
  %c = arith.mulf %a, %a : vector<8xf32>
  %d = vector.extract_strided_slice %c {offsets = [4], sizes = [4], strides = [1]} : vector<8xf32> to vector<4xf32>
  %e = vector.insert %x, %b[1] : f32 into vector<4xf32>
  %f = vector.fma %d, %e, %b : vector<4xf32>
  %g = vector.reduction <add>, %f : vector<4xf32> into f32
  return %g : f32
}""",
}
OPTIONS = [
    "",
    "run-signature-conversion=false run-vector-unrolling=false",
    "convert-gpu-modules=true",
    "convert-gpu-modules=true nest-in-gpu-module=true",
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("dialect", AGREEMENT)
def test_convert_to_spirv_agrees_with_upstreams_test_pass(compiler, dialect, options):
    environment = "#spirv.target_env<#spirv.vce<v1.3, [Shader], [SPV_KHR_storage_buffer_storage_class]>, #spirv.resource_limits<>>"
    module = compiler.file(
        f"module attributes {{spirv.target_env = {environment}}} {{\n{AGREEMENT[dialect]}\n}}"
    )
    theirs = tool(LLVM / "mlir-opt", f"--test-convert-to-spirv={options}", module)
    assert run_pass(compiler, module, f"convert-to-spirv{{{options}}}").strip() == theirs.strip()


def test_convert_to_spirv_leaves_no_wide_vector_or_cast(compiler):
    calls = (EXAMPLES / "mlir/spirv-vectors.mlir").read_text() + (
        "func.func @twice(%x: vector<8xf32>, %w: f32) -> vector<8xf32> {\n"
        "%y = func.call @blend(%x, %x, %w) : (vector<8xf32>, vector<8xf32>, f32) -> vector<8xf32>\n"
        "return %y : vector<8xf32>\n}"
    )
    text = run_pass(compiler, calls, "convert-to-spirv")
    assert not re.search(r"vector<8|unrealized|func\.func|arith\.| vector\.", text), text
    assert text.count("spirv.FMul") == 2 and "spirv.FunctionCall @blend" in text
