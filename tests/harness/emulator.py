"""Turns passmill's LLVM IR for AMD or NVIDIA into a library that run-emulated can launch."""

import re

from harness.binaries import tool
from harness.emulated_lanes import LANE_SHIMS
from harness.emulated_math import MATH_SHIMS, with_math_for_the_cpu
from harness.places import LLVM

AXES = {"x": 0, "y": 1, "z": 2}
IDS = {"ctaid": 0, "workgroup.id": 0, "tid": 3, "workitem.id": 3, "nctaid": 6}
# By intrinsic: the parameters, and a body that calls emulated_device.cpp.
SHIMS = (
    MATH_SHIMS
    | LANE_SHIMS
    | {
        "nvvm.barrier.cta.sync.aligned.all": ("i32 %a", "call void @emulatedBarrier()\nret void"),
        "amdgcn.s.barrier": ("", "call void @emulatedBarrier()\nret void"),
        "nvvm.shfl.sync.idx.i32": (
            "i32 %mask, i32 %value, i32 %lane, i32 %clamp",
            "%r = call i32 @emulatedShuffle(i32 %value, i32 %lane, i32 %mask)\nret i32 %r",
        ),
        "amdgcn.ds.bpermute": (
            "i32 %byte, i32 %value",
            "%lane = lshr i32 %byte, 2\n%r = call i32 @emulatedShuffle(i32 %value, i32 %lane, i32 0)\nret i32 %r",
        ),
        "amdgcn.readlane.i32": (
            "i32 %value, i32 %lane",
            "%r = call i32 @emulatedShuffle(i32 %value, i32 %lane, i32 0)\nret i32 %r",
        ),
        "amdgcn.readlane.f32": (
            "float %value, i32 %lane",
            "%bits = bitcast float %value to i32\n%r = call i32 @emulatedShuffle(i32 %bits, i32 %lane, i32 0)\n"
            "%f = bitcast i32 %r to float\nret float %f",
        ),
        # Only the number of blocks along x.
        "amdgcn.implicitarg.ptr": (
            "",
            "%n = call i32 @emulatedId(i32 6)\nstore i32 %n, ptr @implicit\nret ptr @implicit",
        ),
        "amdgcn.mbcnt.lo": ("i32 %a, i32 %b", "%r = call i32 @emulatedId(i32 9)\nret i32 %r"),
        "amdgcn.mbcnt.hi": ("i32 %a, i32 %b", "ret i32 %b"),
        "nvvm.read.ptx.sreg.laneid": ("", "%r = call i32 @emulatedId(i32 9)\nret i32 %r"),
    }
)
SHIMS["nvvm.shfl.sync.idx.i32p"] = (
    SHIMS["nvvm.shfl.sync.idx.i32"][0],
    "%r = call i32 @emulatedShuffle(i32 %value, i32 %lane, i32 %mask)\n"
    "%both = insertvalue { i32, i1 } { i32 0, i1 true }, i32 %r, 0\nret { i32, i1 } %both",
)


def _shim(name):
    if name in SHIMS:
        parameters, body = SHIMS[name]
    else:
        kind, axis = re.fullmatch(r"(?:nvvm\.read\.ptx\.sreg|amdgcn)\.(.+)\.([xyz])", name).groups()
        parameters, body = (
            "",
            f"%r = call i32 @emulatedId(i32 {IDS[kind] + AXES[axis]})\nret i32 %r",
        )
    result = re.search(r"ret (\{.*\}|<.*?>|\w+)", body)[1]
    return f"define {result} @shim.{name}({parameters}) {{\n{body}\n}}\n"


def _launcher(kernel):
    lines, values = [], []
    for i, argument in enumerate(kernel["arguments"]):
        kind = argument["type"].partition(" ")[0]
        lines += [f"%p{i} = getelementptr i8, ptr %all, i64 {argument['offset']}"]
        lines += [f"%v{i} = load {kind}, ptr %p{i}, align 1"]
        values += [f"{kind} %v{i}"]
    lines += [f'call void @"{kernel["symbol"]}"({", ".join(values)})', "ret void"]
    return f'define void @"{kernel["symbol"]}.launch"(ptr %all) {{\n' + "\n".join(lines) + "\n}\n"


def build_library(ir, kernels, lanes, output):
    ir = with_math_for_the_cpu(ir)
    intrinsics = set(re.findall(r"@llvm\.((?:nvvm|amdgcn)\.[\w.]+)", ir))
    for pattern, replacement in [
        (r"(?m)^(target |attributes |declare .*@llvm\.(nvvm|amdgcn)\.).*$", ""),
        (r"@llvm\.(nvvm|amdgcn)\.", r"@shim.\1."),
        (r'(,? addrspace\(\d+\))| #\d+|amdgpu_kernel |ptx_kernel | syncscope\("[\w-]+"\)', ""),
        (r"(@llvm\.[\w.]+?)\.p[1-9]", r"\1.p0"),
        (r"addrspacecast", "bitcast"),
    ]:
        ir = re.sub(pattern, replacement, ir)
    ir += f"@lanes = constant i32 {lanes}\ndeclare i32 @emulatedId(i32)\ndeclare void @emulatedBarrier()\n"
    ir += "@implicit = global [256 x i8] zeroinitializer, align 8\n"
    ir += "declare i32 @emulatedShuffle(i32, i32, i32)\n"
    ir += "".join(map(_shim, intrinsics)) + "".join(map(_launcher, kernels))
    source = output.with_suffix(".ll")
    source.write_text(ir)
    tool(
        LLVM / "clang",
        "-O0",
        "-w",
        "-shared",
        "-Wl,-Bsymbolic",
        "-fPIC",
        "-fuse-ld=lld",
        source,
        "-lm",
        "-o",
        output,
    )
    return output
