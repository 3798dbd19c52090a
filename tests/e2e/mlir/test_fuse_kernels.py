"""fuse-kernels: what is fused, what is internalized, and that the result is that of the launches."""

import random
import re

import numpy as np
import pytest

from harness.devices import EVERYWHERE, Program, assert_same, numbers
from harness.modules import EXAMPLES
from harness.requirements import require_rocm

MLIR = EXAMPLES / "mlir"
F, I = np.float32, np.int32  # noqa: E741
BLOCK, BLOCKS = 32, 4
BUFFER = f"memref<{BLOCK * BLOCKS}xi32>"
# Where thread t of block b, which is thread i of the grid, reads.
READS = {
    "own": ("(b * 32 + t)", lambda b, t: b * BLOCK + t),
    "mirror": ("(b * 32 + 31 - t)", lambda b, t: b * BLOCK + BLOCK - 1 - t),
    "next": ("(b * 32 + (t + 1) mod 32)", lambda b, t: b * BLOCK + (t + 1) % BLOCK),
    "far": ("((b * 32 + t + 40) mod 128)", lambda b, t: (b * BLOCK + t + 40) % (BLOCK * BLOCKS)),
}


def chain(steps, internal=()):
    """Each step is (source, destination, read, blocks, limit): where i < limit, dst[i] = 3 src[read] + blocks."""
    arguments = ", ".join(
        f"%a{k}: {BUFFER}" + (" {passmill.internal}" if k in internal else "") for k in range(4)
    )
    host, kernels = "", ""
    for k, (source, destination, read, blocks, limit) in enumerate(steps):
        host += f"""%g{k} = arith.constant {blocks} : index
gpu.launch_func @m::@k{k} blocks in (%g{k}, %c1, %c1) threads in (%c32, %c1, %c1) args(%a{source} : {BUFFER}, %a{destination} : {BUFFER}, %three : i32)
"""
        kernels += f"""gpu.func @k{k}(%src: {BUFFER}, %dst: {BUFFER}, %factor: i32) kernel {{
  %b = gpu.block_id x
  %t = gpu.thread_id x
  %i = gpu.global_id x
  %limit = arith.constant {limit or 0} : index
  %inside = {"arith.cmpi slt, %i, %limit : index" if limit else "arith.constant true"}
  scf.if %inside {{
    %from = affine.apply affine_map<(b, t) -> {READS[read][0]}>(%b, %t)
    %v = memref.load %src[%from] : {BUFFER}
    %grid = gpu.grid_dim x
    %blocks = arith.index_cast %grid : index to i32
    %w = arith.muli %v, %factor : i32
    %r = arith.addi %w, %blocks : i32
    memref.store %r, %dst[%i] : {BUFFER}
  }}
  gpu.return
}}
"""
    return f"""module attributes {{gpu.container_module}} {{
func.func @f({arguments}) attributes {{passmill.fuse}} {{
%c1 = arith.constant 1 : index
%c32 = arith.constant 32 : index
%three = arith.constant 3 : i32
{host}return
}}
gpu.module @m {{
{kernels}}}
}}"""


def check(compiler, device, steps, internal):
    buffers = [numbers(I, BLOCK * BLOCKS, seed=k) for k in range(4)]
    program = Program(compiler, chain(steps, internal), device)
    got = program("f", *buffers)
    for source, destination, read, blocks, limit in steps:
        i = np.arange(min(blocks * BLOCK, limit or BLOCK * BLOCKS))
        buffers[destination][i] = (
            buffers[source][READS[read][1](i // BLOCK, i % BLOCK)] * 3 + blocks
        )
    kept = [k for k in range(4) if k not in internal]
    assert_same([got[k] for k in kept], [buffers[k] for k in kept])
    return program.compiled


@pytest.mark.parametrize("device", EVERYWHERE)
@pytest.mark.parametrize("seed", range(25))
def test_a_random_chain_computes_what_its_launches_do(compiler, device, seed):
    choose, steps, source = random.Random(seed), [], 0
    for _ in range(choose.randint(2, 5)):
        destination = choose.choice([k for k in range(4) if k != source])
        read = choose.choice(["own"] * 4 + ["mirror", "next"] * 2 + ["far"])
        steps.append(
            (
                source,
                destination,
                read,
                choose.choice([4, 4, 4, 3, 1]),
                choose.choice([None, None, None, 33, 96]),
            )
        )
        source = destination
    check(compiler, device, steps, [k for k in range(4) if k != source and choose.random() < 0.7])


@pytest.mark.parametrize(
    ("first", "second", "home", "barriers"),
    [
        (("own", 4, None), ("own", 4, None), "private", 0),
        (("own", 4, 100), ("own", 4, 100), "private", 0),
        (("own", 4, None), ("own", 2, 33), "private", 0),
        (("own", 3, None), ("own", 2, None), "private", 0),
        (("own", 4, None), ("mirror", 4, None), "workgroup", 1),
        (("own", 3, None), ("next", 2, 40), "workgroup", 1),
        (("own", 2, None), ("own", 4, None), None, 0),
        (("own", 4, 100), ("mirror", 4, 100), None, 1),
    ],
)
def test_where_an_internal_buffer_goes(compiler, first, second, home, barriers):
    steps = [(0, 1, *first), (1, 2, *second)]
    compiled = check(compiler, "lavapipe", steps, [1])
    assert compiled.kernel_names == ["f"] and compiled.functions[0]["disjoint_buffers"]
    assert ("%a1 (argument 1) stays in memory" in compiled.stderr) == (home is None)
    text = compiler(chain(steps, [1]), "vulkan", "--emit=mlir").text
    assert re.findall(r"\) (private|workgroup)\(", text) == ([home] if home else [])
    assert ("%arg1[" in text, text.count("gpu.barrier")) == (home is None, barriers)


@pytest.mark.parametrize("device", EVERYWHERE)
def test_the_examples(compiler, device):
    x, bias = numbers(F, 512), numbers(F, 512, seed=1)
    fused = Program(compiler, MLIR / "fuse-chain.mlir", device)
    assert_same(
        fused("scale_shift_clamp", x, bias, x, x, x),
        [x, bias, np.maximum(3 * x + bias, 0), x, x],
        1e-4,
    )
    (launch,) = fused.compiled.launches
    assert (launch["kernel"], launch["grid"], launch["block"]) == (
        "scale_shift_clamp",
        [8, 1, 1],
        [64, 1, 1],
    )
    assert [argument["value"] for argument in launch["arguments"]] == [f"arg{k}" for k in range(5)]

    x = numbers(I, 256)
    apart = Program(compiler, MLIR / "fuse-refused.mlir", device)
    assert_same(apart("square_steps", x, x, x)[:2], [x, np.roll(x, -1) ** 2 - x**2])
    assert [launch["kernel"] for launch in apart.compiled.launches] == ["square", "step"]
    assert re.search("remark: .* not fused: .*%squares", apart.compiled.stderr)


@pytest.mark.parametrize(
    ("target", "access"), [("gfx942", r"(global|flat)_(load|store)"), ("sm_90", r"(ld|st)\.global")]
)
def test_the_fused_chain_has_three_global_accesses(compiler, target, access):
    require_rocm()
    assert (
        len(re.findall(access, compiler(MLIR / "fuse-chain.mlir", target, "--emit=asm").text)) == 3
    )


def test_a_later_write_of_what_another_block_read_is_not_fused(compiler):
    compiled = check(compiler, "lavapipe", [(0, 1, "far", 4, None), (2, 0, "own", 4, None)], [])
    assert compiled.kernel_names == ["k0", "k1"] and "%a0" in compiled.stderr


def test_different_blocks_are_not_fused(compiler):
    module = chain([(0, 1, "own", 4, None), (1, 2, "own", 4, None)]).replace(
        "threads in (%c32", "threads in (%c1", 1
    )
    result = compiler(module, "vulkan")
    assert len(result.launches) == 2 and "not of one constant size" in result.stderr


DYNAMIC = """!buf = memref<?xi32>
module attributes {gpu.container_module} {
  func.func @f(%x: !buf, %y: !buf) attributes {passmill.fuse} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %n = memref.dim %x, %c0 : !buf
    %grid = arith.ceildivui %n, %c64 : index
    %between = memref.alloc(%n) : !buf
    gpu.launch_func @m::@k blocks in (%grid, %c1, %c1) threads in (%c64, %c1, %c1) args(%x : !buf, %between : !buf, %n : index)
    gpu.launch_func @m::@k blocks in (%grid, %c1, %c1) threads in (%c64, %c1, %c1) args(%between : !buf, %y : !buf, %n : index)
    memref.dealloc %between : !buf
    return
  }
  gpu.module @m {
    gpu.func @k(%src: !buf, %dst: !buf, %n: index) kernel {
      %i = gpu.global_id x
      %inside = arith.cmpi ult, %i, %n : index
      scf.if %inside {
        %v = memref.load %src[%i] : !buf
        %w = arith.muli %v, %v : i32
        memref.store %w, %dst[%i] : !buf
      }
      gpu.return
    }
  }
}"""


@pytest.mark.parametrize("device", ["lavapipe", "cuda", "hip"])
def test_dynamic_sizes_and_the_hosts_own_buffer(compiler, device):
    program = Program(compiler, DYNAMIC, device)
    assert program.compiled.kernel_names == ["f"] and program.compiled.functions[0]["scratch"] == []
    for size in (0, 1, 33, 96, 1000, 1_000_000):
        x = numbers(I, size)
        assert_same(program("f", x, x), [x, x**4])
