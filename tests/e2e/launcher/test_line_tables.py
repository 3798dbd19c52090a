"""ptxas records the time and the size of each source file, wherever it runs."""

import os

import pytest

from e2e.launcher.objects import images
from harness.device_code import source_stamps
from harness.requirements import require_cuda

pytestmark = pytest.mark.daemon


@pytest.mark.parametrize("where", ["service", "here"])
@pytest.mark.parametrize("language", ["nvcc", "cuda"])
def test_line_tables_have_the_times_and_sizes_of_the_users_files(checkout, start, language, where):
    if where == "service":
        daemon = start("--toolchain", require_cuda()).daemon
        checkout.environment["PASSMILL_SERVER"] = daemon.address
    checkout.chips = checkout.chips[:1]
    checkout.write("generated.y", "12345")
    # nvcc's PTX has a full path, and Clang's a relative one.
    flags = ["-lineinfo"] if language == "nvcc" else ["-g1", "-fdebug-compilation-dir=."]
    kernel = '#include "gpu.h"\n#line 1 "generated.y"\n__global__ void k(int* x) { *x = 1; }\n'
    cubin = checkout.folder / "a.cubin"

    def stamps(path):
        cubin.write_bytes(images(path)[checkout.chips[0]])
        return source_stamps(cubin)

    # The PTX stays the same.
    for seconds in (1000, 2000):
        checkout.write("a.cu", f"// {seconds}\n{kernel}")
        os.utime(checkout.folder / "generated.y", (seconds, seconds))
        ours, plain = checkout.compare(*checkout.flags(*flags))
        assert checkout.where("ptxas") == [where]
        assert (seconds, 5) in stamps(ours) == stamps(plain)
        assert language == "cuda" or images(ours) == images(plain)
