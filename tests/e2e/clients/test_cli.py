"""The command line, as a user meets it."""

import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from e2e.clients.mock_service import MockService
from harness.commands import run_passmill
from harness.inputs import run_front_end
from harness.modules import AMD_SAXPY, ENDLESS, kernel

pytestmark = pytest.mark.daemon


@pytest.fixture
def passmill(compiler, folder):
    return lambda *arguments, **options: compiler.daemon.run(*arguments, cwd=folder, **options)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_outputs_are_named_after_input_and_target(passmill, folder):
    done = passmill("compile", AMD_SAXPY, "-t", "gfx90a:xnack-", "-t", "gfx942")
    assert names_in(folder) == ["saxpy.amdgpu.gfx90a_xnack-.hsaco", "saxpy.amdgpu.gfx942.hsaco"]
    assert "saxpy.amdgpu.gfx942.hsaco" in done.stdout


def test_many_inputs_go_into_a_folder_and_none_replaces_another(passmill, folder):
    for name in "abc":
        (folder / name).mkdir()
        (folder / name / "k.ll").write_text(kernel("gfx942", name=name * 9))
    done = passmill(
        "compile", "a/k.ll", "b/k.ll", "c/k.ll", "-t", "gfx942", "-o", "out/new", "--json"
    )
    outputs = [result["output"] for result in json.loads(done.stdout)["results"]]
    assert outputs == [f"out/new/{stem}.gfx942.hsaco" for stem in ("k", "k-2", "k-3")]
    for name, output in zip("abc", outputs, strict=True):
        assert name.encode() * 9 in (folder / output).read_bytes()


def test_one_bad_input_or_target_loses_no_other(passmill, folder):
    (folder / "bad.ll").write_text("define")
    done = passmill("compile", "bad.ll", AMD_SAXPY, "-t", "gfx942,opencl", "-o", "out", "--json")
    assert done.returncode == 1
    assert [r["outcome"] for r in json.loads(done.stdout)["results"]] == [
        "error",
        "error",
        "ok",
        "error",
    ]
    assert names_in(folder / "out") == ["saxpy.amdgpu.gfx942.hsaco"]


def test_standard_input_to_standard_output(passmill):
    done = passmill(
        "compile", "-", "-t", "gfx942", "--emit", "asm", "-o", "-", input=kernel("gfx942")
    )
    assert done.returncode == 0 and "s_endpgm" in done.stdout


def test_a_failure_leaves_the_old_output(passmill, folder):
    (folder / "out").write_text("old")
    assert passmill("compile", "-", "-t", "gfx942", "-o", "out", input="define").returncode == 1
    assert names_in(folder) == ["out"] and (folder / "out").read_text() == "old"


def test_a_write_that_fails_leaves_nothing(compiler, folder):
    command = compiler.daemon.command("compile", AMD_SAXPY, "-t", "gfx942", "-o", folder / "out")
    done = subprocess.run(["prlimit", "--fsize=100", *command], capture_output=True, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert names_in(folder) == []


def test_an_output_never_replaces_an_input(passmill, folder):
    shutil.copy(AMD_SAXPY, folder / "k.ll")
    for flags in (["-o", "./k.ll"], ["--trace", "k.ll"]):
        assert passmill("compile", "k.ll", "-t", "gfx942", *flags).returncode == 2
    assert (folder / "k.ll").read_bytes() == AMD_SAXPY.read_bytes()


def test_links_and_devices_stay_what_they_are(passmill, folder):
    (folder / "real").touch()
    (folder / "link").symlink_to("real")
    for output in ("link", "/dev/null"):
        assert passmill("compile", AMD_SAXPY, "-t", "gfx942", "-o", output).returncode == 0
    assert (folder / "link").is_symlink() and (folder / "real").stat().st_size > 0
    assert Path("/dev/null").is_char_device()


def test_diagnostics_look_like_a_compilers(passmill, folder):
    (folder / "k.ll").write_text(
        "\ufeff" + kernel("gfx942", "store i32 7 ptr %out"), newline="\r\n"
    )
    assert passmill("compile", "k.ll", "-t", "gfx942").stderr == (
        "k.ll:2:15: error: expected ',' after store operand\n  store i32 7 ptr %out\n              ^\n"
    )


def test_an_error_points_into_the_source_when_there_is_debug_information(compiler, folder):
    source = folder / "k.cu"
    source.write_text(
        '#include "gpu.h"\n__device__ int missing();\nKERNEL k(int* x) {\n  *x = missing();\n}\n'
    )
    module = run_front_end(source, "gfx942", folder / "k.bc", "-g")
    assert compiler(module, "gfx942").stderr.startswith("k.cu:4:8: error: undefined symbol")


def test_a_modules_text_cannot_drive_the_terminal(passmill):
    done = passmill(
        "compile", "-", "-t", "gfx942", input=kernel("gfx942", 'call void @"\x1b[2J"()')
    )
    assert done.returncode == 1 and "\\x1B[2J" in done.stderr and "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([AMD_SAXPY, "-t", "gfx90aa"], "did you mean 'gfx90a'"),
        ([AMD_SAXPY, "-t", "gfx942", "--backend-option", "nvptx-shortptr"], "nvptx-short-ptr"),
        ([AMD_SAXPY, "-t", "gfx942", "--backend-option", "stats-file=x"], "not allowed"),
        ([AMD_SAXPY, "-t", "gfx942", "--codegen-only", "--passes", "sroa"], "pipeline"),
        ([AMD_SAXPY, "-t", "gfx942", "-t", "gfx90a", "-o", "-"], "folder"),
        ([AMD_SAXPY, "-O4"], "-O"),
        ([AMD_SAXPY, "--emit", "object"], "object"),
        (["absent.ll", "-t", "gfx942"], "cannot read absent.ll"),
        ([".", "-t", "gfx942"], "Is a directory"),
        ([], "INPUT"),
    ],
)
def test_a_mistake_exits_with_2_and_names_itself(passmill, arguments, words):
    done = passmill("compile", *arguments)
    assert done.returncode == 2 and words in done.stderr
    assert json.loads(passmill("compile", *arguments, "--json").stdout)["error"]


def test_no_service_exits_with_3(user, folder):
    nobody = user | {"PASSMILL_SERVER": f"unix:{folder}/nobody"}
    done = run_passmill(nobody, "compile", AMD_SAXPY, "-t", "gfx942", "--json")
    assert done.returncode == 3 and "no service" in done.stderr
    assert json.loads(done.stdout)["results"][0]["diagnostics"][0]["severity"] == "error"


def test_timings_are_a_table_with_bars_slowest_first(passmill):
    lines = passmill("compile", AMD_SAXPY, "-t", "gfx942", "--timings").stdout
    rows = re.findall(r"^ +[\d.]+ m?s +([\d.]+)% .* ([█▏]+)$", lines, re.M)
    assert len(rows) == 20
    assert [float(share) for share, _ in rows] == sorted((float(s) for s, _ in rows), reverse=True)
    assert len(rows[0][1]) == 30
    assert "saxpy(i32 n, float a, ptr addrspace(1) x, ptr addrspace(1) y)" in lines


def test_a_trace_nests_passes_in_stages_in_jobs(compiler, folder):
    for _ in ("compiled", "cached"):
        result = compiler(kernel("gfx942", name="traced"), "gfx942", "--trace", folder / "trace")
        events = [
            e for e in json.loads((folder / "trace").read_text())["traceEvents"] if e["ph"] == "X"
        ]
        job, *inner = events
        assert len([e for e in inner if e["cat"] != "stage"]) == len(result.passes)
        assert all(
            job["ts"] <= e["ts"] and e["ts"] + e["dur"] <= job["ts"] + job["dur"] for e in inner
        )


def test_progress_shows_on_a_terminal_only(compiler, passmill, folder):
    arguments = ["compile", AMD_SAXPY, AMD_SAXPY, "-t", "gfx942", "-o", folder]
    assert passmill(*arguments).stderr == ""
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        compiler.daemon.command(*arguments), stderr=terminal, env=environment, check=True
    )
    assert b" of 2 inputs" in os.read(screen, 4096)


def test_a_timeout_saves_a_request_that_replays(compiler, passmill):
    first = compiler(ENDLESS, "gfx942", "--timeout", 1, "-O2")
    assert f"passmill replay {first.saved_request}" in first.stderr
    again = json.loads(passmill("replay", first.saved_request, "--json").stdout)["results"][0]
    assert (again["outcome"], again["key"]) == ("timeout", first.key)
    assert "not a request" in passmill("replay", AMD_SAXPY).stderr


def test_a_vendor_that_the_api_does_not_name_is_listed_and_tried(folder):
    with MockService(folder / "socket") as service:
        for name, vendor in [("acme1", 1001), ("acme2", 1001), ("zenith", 1002)]:
            service.description.targets.add(name=name, vendor=vendor)
        environment = {"PASSMILL_SERVER": f"unix:{folder}/socket"}
        assert re.search(r"acme1 +other", run_passmill(environment, "targets").stdout)
        tried = re.findall(r"ok +(\w+) +compiles", run_passmill(environment, "doctor").stdout)
    assert tried == ["acme1", "zenith"]


def test_targets_passes_stats_and_doctor(passmill):
    assert re.search(r"gfx90a +amd +:sramecc± :xnack±", passmill("targets").stdout)
    assert {"sm_90a", "opencl", "vulkan"} <= {
        target["name"] for target in json.loads(passmill("targets", "--json").stdout)["targets"]
    }
    assert "preserve-cfg" in passmill("passes", "sroa").stdout
    assert passmill("passes", "dot-cfg").returncode == 2
    assert re.search(r"ok +sandbox.*ok +gfx90a +compiles", passmill("doctor").stdout, re.S)
    assert re.search(r"hit rate.*time saved.*Costliest passes", passmill("stats").stdout, re.S)
