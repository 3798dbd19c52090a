"""A module's SPIR-V does not depend on what its worker has compiled before."""

import contextlib
import random
import re

from harness.bare_worker import BareWorker
from harness.modules import kernel

SCOPES = {"device": 1, "workgroup": 2, "subgroup": 3}

SHADER = """
@name = private constant [2 x i8] c"b\\00"
define void @main() "hlsl.numthreads"="64,1,1" "hlsl.shader"="compute" {{
  %n = call i32 @llvm.spv.thread.id.i32(i32 0)
  %buffer = call {buffer} @llvm.spv.resource.handlefrombinding(i32 0, i32 0, i32 1, i32 0, ptr @name)
  %out = call ptr addrspace(11) @llvm.spv.resource.getpointer({buffer} %buffer, i32 %n)
  {body}
  ret void
}}
"""


def atomic(scope, value=1):
    return f'atomicrmw add ptr addrspace(1) %out, i32 {value} syncscope("{scope}") monotonic'


def branches(chance, statement):
    """Up to eight conditional statements, in blocks with names and without."""
    lines = []
    for step in range(chance.randint(1, 8)):
        label = f"block{step}" if chance.random() < 0.5 else 100 + 10 * step
        lines += [
            f"%test{step} = icmp ugt i32 %n, {chance.randrange(1000)}",
            f"br i1 %test{step}, label %{label}, label %after{step}",
            f"{label}:",
            statement(),
            f"br label %after{step}",
            f"after{step}:",
        ]
    return "\n  ".join(lines)


def random_job(seed):
    chance = random.Random(seed)
    if seed % 2:
        body = branches(
            chance, lambda: f"store volatile i32 {chance.randrange(1000)}, ptr addrspace(11) %out"
        )
        buffer = 'target("spirv.VulkanBuffer", [0 x i32], 12, 1)'
        return "vulkan", SHADER.format(buffer=buffer, body=body)
    bodies = [
        branches(chance, lambda: atomic(chance.choice(list(SCOPES)), chance.randrange(1, 1000)))
        for _ in range(chance.randint(1, 4))
    ]
    return "opencl", "".join(kernel("opencl", body, f"k{i}") for i, body in enumerate(bodies))


@contextlib.contextmanager
def new_worker(folder):
    worker = BareWorker(folder)

    def compile_on_it(target, module):
        reply = worker.run("KIND_COMPILE", target, module.encode(), emit="EMIT_BINARY")
        assert reply.result.output and not reply.retire
        return reply.result.output

    try:
        yield compile_on_it
    finally:
        worker.stop()


def test_one_worker_gives_the_bytes_of_a_fresh_one_for_each_module(folder):
    jobs = [random_job(seed) for seed in range(200)]
    fresh = []
    for job in jobs:
        with new_worker(folder) as compile_fresh:
            fresh.append(compile_fresh(*job))
    assert len(set(fresh)) == len(jobs)

    order = list(range(len(jobs))) * 2
    random.Random(1).shuffle(order)
    with new_worker(folder) as compile_warm:
        for index in order:
            assert compile_warm(*jobs[index]) == fresh[index], jobs[index][1]


def test_an_atomic_keeps_its_scope_after_a_module_with_another(start):
    compiler = start("--workers", 1)
    for scope, number in SCOPES.items():
        text = compiler(kernel("opencl", atomic(scope)), "opencl", "--emit=asm").text
        operand = re.search(r"OpAtomicIAdd \S+ \S+ (\S+)", text)[1]
        assert re.search(rf"{operand} = OpConstant \S+ {number}\n", text), text


def test_a_modules_source_extensions_are_not_listed_by_the_next(start):
    compiler = start("--workers", 1)
    listing = kernel("opencl") + '!opencl.used.extensions = !{!0}\n!0 = !{!"cl_khr_fp16"}\n'
    assert 'OpSourceExtension "cl_khr_fp16"' in compiler(listing, "opencl", "--emit=asm").text
    assert "OpSourceExtension" not in compiler(kernel("opencl"), "opencl", "--emit=asm").text
