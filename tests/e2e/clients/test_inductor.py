"""torch.compile's back end, from the real PyTorch. Without a GPU, kernels are compiled and not loaded."""

import textwrap

import pytest

from e2e.clients.pythons import run_python
from harness.places import BUILD
from harness.requirements import require, require_cuda
from harness.triton import triton_environment

pytestmark = pytest.mark.full

PYTHON = BUILD / "tools/pytorch/bin/python"
PRELUDE = '''
import json, os, pathlib, warnings
import passmill
from passmill.triton import FallbackWarning, disable, enable

# A kernel as Inductor writes one, with three configurations.
SOURCE = """
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
triton_helpers.set_driver_to_gpu = lambda: None

@triton_heuristics.user_autotune(
    configs=[{"XBLOCK": size, "num_warps": 4, "num_stages": 1} for size in (128, 256, 512)],
    filename=__file__,
    triton_meta={
        "signature": {"p": "*fp32", "XBLOCK": "constexpr"}, "constants": {}, "configs": [{}],
        "device": DeviceProperties(
            type="cuda", index=0, multi_processor_count=132, cc=90, major=9,
            regs_per_multiprocessor=65536, max_threads_per_multi_processor=2048, warp_size=32)},
    inductor_meta={"grid_type": "Grid1D", "kernel_name": "NAME", "backend_hash": "x"})
@triton.jit
def NAME(p, XBLOCK: tl.constexpr):
    i = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    tl.store(p + i, tl.load(p + i) * 2)
"""

def origins(name):
    """What Triton's cache says of how each configuration was compiled."""
    entries = pathlib.Path(os.environ["TRITON_CACHE_DIR"]).glob(f"*/{name}.json")
    return [sorted(json.loads(entry.read_text()).get("passmill", {})) for entry in entries]

def in_a_worker(name):
    from torch._inductor.async_compile import AsyncCompile

    AsyncCompile.wait_pool_ready()
    AsyncCompile().triton(name, SOURCE.replace("NAME", name)).future.result()
    return origins(name)

SERVED, OWN = [["key", "toolchain"]] * 3, [[]] * 3

if __name__ == "__main__":
'''


@pytest.fixture
def inductor(folder, shared_daemon):
    def run(program, **variables):
        require(PYTHON.exists(), "PyTorch")
        require_cuda()
        (folder / "program.py").write_text(PRELUDE + textwrap.indent(program, "    "))
        variables |= {
            "PASSMILL_SERVER": shared_daemon.address,
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "2",
        }
        environment = triton_environment(folder) | variables
        run_python(PYTHON, folder / "program.py", environment, cwd=folder)

    return run


@pytest.mark.parametrize("method", ["subprocess", "fork", "spawn"])
def test_inductors_workers_follow_each_call_of_enable_and_disable(inductor, method):
    inductor(
        """
        assert in_a_worker("before") == OWN
        enable(fallback=False)
        assert in_a_worker("enabled") == SERVED
        disable()
        assert in_a_worker("disabled") == OWN

        enable(f"unix:{os.getcwd()}/nobody")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert in_a_worker("down") == [["fallback"]] * 3
        assert any(w.category is FallbackWarning and "no service" in str(w.message) for w in caught)
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            try:
                in_a_worker("strict")
                raise SystemExit("no warning")
            except FallbackWarning:
                pass

        enable(f"unix:{os.getcwd()}/nobody", fallback=False)
        try:
            in_a_worker("refused")
        except Exception as error:
            assert "no service" in str(error)
        assert origins("refused") == []
        """,
        TORCHINDUCTOR_WORKER_START=method,
    )


@pytest.mark.parametrize("method", ["subprocess", "fork"])
def test_inductor_is_reached_when_it_is_imported_after_the_call(inductor, method):
    inductor(
        """
        import sys

        enable(fallback=False)
        # A fork then comes after the use of gRPC.
        passmill.Client().stats()
        assert "torch" not in sys.modules
        assert in_a_worker("later") == SERVED
        """,
        TORCHINDUCTOR_WORKER_START=method,
    )


def test_inductors_own_sweep_is_compiled_side_by_side(inductor):
    inductor("""
        import threading
        from torch._inductor.codecache import PyCodeCache

        meeting, own = threading.Barrier(2, timeout=60), passmill.Client.compile
        calls = []

        def compile_together(*given, **named):
            calls.append(given)
            if len(calls) <= 2:
                meeting.wait()
            return own(*given, **named)

        passmill.Client.compile = compile_together
        enable(fallback=False)
        tuner = PyCodeCache.load(SOURCE.replace("NAME", "k")).k
        tuner.precompile(warm_cache_only=True)
        assert [each.config.kwargs["XBLOCK"] for each in tuner.compile_results] == [128, 256, 512]
        assert origins("k") == SERVED and len(calls) == 3
    """)


def test_inductors_benchmarking_process_is_reached(inductor):
    inductor("""
        import functools
        from torch._inductor.autotune_process import TuningProcess

        enable(fallback=False)
        process = TuningProcess(None)
        process.put(functools.partial(exec, "import triton_kernels as k; k.build('vecadd', 'sm_80')", {}))
        assert process.get() is None
        process.shutdown()
        assert origins("vecadd") == SERVED[:1]
    """)
