"""The launcher cuts Clang's IR into parts, which must give what Clang makes of the whole."""

from collections import Counter

import pytest

from e2e.launcher.objects import assert_same_object, images
from e2e.launcher.sharing_sources import KERNELS, SOURCES
from harness.device_code import Elf
from harness.projects import clang, cuda_flags
from harness.requirements import require

pytestmark = pytest.mark.parametrize("language", ["hip", "cuda"])


@pytest.fixture(autouse=True)
def one_chip(checkout):
    checkout.chips = checkout.chips[:1]


def names_in(path):
    """Of all the device code's symbols, local ones too, with their repetitions."""
    [image] = (image for chip, image in images(path).items() if not chip.startswith("ptx"))
    return Counter((s.name, s.kind, s.binding) for s in Elf(image).symbols)


def compare(checkout, name, *more):
    """Returns the number of parts."""
    checkout.write("a.cu", SOURCES[name].text())
    ours, plain = checkout.compare(*checkout.flags(*more))
    assert (checkout.status, checkout.report["outcome"]) == (0, "compiled"), checkout.printed
    assert_same_object(ours, plain)
    parts = len(checkout.where("back end"))
    assert parts <= 1 or names_in(ours) == names_in(plain)
    return parts


@pytest.mark.parametrize("name", SOURCES)
def test_the_parts_give_the_plain_object(checkout, name):
    assert compare(checkout, name, "-O3") >= SOURCES[name].parts


@pytest.mark.parametrize("flags", ["-O1", "-ffast-math", "-gline-tables-only"])
def test_parts_follow_the_flags(checkout, flags):
    assert compare(checkout, "variables", flags) == SOURCES["variables"].parts


@pytest.mark.parametrize("flags", ["-O0", "-Os", "-O0 -g", "-g"])
def test_what_parts_could_not_give_exactly_stays_whole(checkout, flags):
    # For optimized CUDA, -g means line tables.
    whole = (checkout.language, flags) != ("cuda", "-g")
    assert (compare(checkout, "constant arguments", *flags.split()) <= 1) == whole


@pytest.mark.parametrize("name", ["variables", "unlikely calls"])
def test_an_older_clang_takes_parts_too(checkout, name):
    checkout.compiler = require(clang(19), "Clang 19")
    older = cuda_flags(12) if checkout.language == "cuda" else []
    assert compare(checkout, name, *older) == SOURCES[name].parts


@pytest.mark.parametrize("version", [19, 22])
def test_a_string_that_several_parts_use_is_there_once(checkout, version):
    checkout.compiler = require(clang(version), f"Clang {version}")
    checkout.write("a.cu", SOURCES["variables"].text())
    older = cuda_flags(12) if (checkout.language, version) == ("cuda", 19) else []
    assert images(checkout.build(*older))[checkout.chips[0]].count(b"a string") == 1
    assert len(checkout.where("back end")) > 1


def test_an_edit_of_one_kernel_compiles_only_its_part(checkout):
    source = SOURCES["constant arguments"]
    checkout.write("a.cu", source.text())
    checkout.build()
    # All of these take numbers that the later kernels' strings, types and metadata had.
    edit = """
    struct { float a, b; } pair = {x[1], x[2]};
    for (int i = 0; i < t; ++i) x[i] = [&] { return pair.a + "new"[i]; }();
    asm volatile("");
    """
    checkout.write("a.cu", source.text(edit))
    assert_same_object(*checkout.compare(*checkout.flags()))
    assert Counter(checkout.where("back end")) == {"cache": KERNELS - 1, "here": 1}


def test_an_edit_of_a_light_kernel_spares_the_one_heavy_template_beside_it(checkout):
    lines = "x[i] = x[i + N] * x[i + 1] + x[2];" * 2
    loop = f'_Pragma("unroll") for (int i = 0; i < {32 if checkout.language == "hip" else 96}; ++i)'
    heavy = f"template <int N> __global__ void heavy(float* x) {{ {loop} {{ {lines} }} }}\n"
    heavy += "".join(f"template __global__ void heavy<{n}>(float*);\n" for n in range(32))
    for value, where in ((1, {"here": 2}), (2, {"cache": 1, "here": 1})):
        checkout.write("a.cu", f'#include "gpu.h"\n{heavy}KERNEL fill(int* p) {{ *p = {value}; }}')
        assert_same_object(*checkout.compare(*checkout.flags()))
        assert Counter(checkout.where("back end")) == where
