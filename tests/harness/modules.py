"""Small modules of LLVM IR: the examples, and kernels that a test fills in."""

from harness.places import ROOT

EXAMPLES = ROOT / "examples"
AMD_SAXPY = EXAMPLES / "saxpy.amdgpu.ll"
NVIDIA_SAXPY = EXAMPLES / "saxpy.nvptx.ll"
OPENCL_SAXPY = EXAMPLES / "saxpy.opencl.ll"
CONVENTIONS = {"gfx": "amdgpu_kernel", "sm_": "ptx_kernel", "ope": "spir_kernel"}
EACH_VENDOR = ["gfx942", "sm_80", "opencl"]


def kernel(target, body="store i32 7, ptr addrspace(1) %out", name="probe", attributes=""):
    """A kernel of (%out, %n) in a module that names neither a triple nor a chip."""
    return (
        f"define {CONVENTIONS[target[:3]]} void @{name}(ptr addrspace(1) %out, i32 %n) "
        f"{attributes} {{\n  {body}\n  ret void\n}}\n"
    )


def unrolled(copies, name="probe"):
    """A kernel for AMD whose time and memory grow with `copies`."""
    loop = """br label %loop
loop:
  %i = phi i32 [ 0, %0 ], [ %next, %loop ]
  store volatile i32 %i, ptr addrspace(1) %out
  %next = add nuw i32 %i, 1
  %more = icmp ult i32 %next, COPIES
  br i1 %more, label %loop, label %done, !llvm.loop !0
done:"""
    metadata = '!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.unroll.count", i32 COPIES}\n'
    return (kernel("gfx942", loop, name) + metadata).replace("COPIES", str(copies))


ENDLESS = unrolled(50_000_000)
