"""passmill cc as a process: wrappers, signals, CPUs and what it tells."""

import os
import signal
import subprocess

import pytest

from e2e.launcher.objects import assert_same_object, code, images
from harness.daemon import children_of, is_running, wait_for
from harness.places import PROGRAMS
from harness.projects import CLANG

hip = pytest.mark.parametrize("language", ["hip"])
# Its front end takes minutes.
SLOW = (
    "constexpr long f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }\nconstexpr long x = f(40);"
)
SLOW_FLAGS = ["-fconstexpr-steps=2000000000"]


@pytest.mark.parametrize("language", ["hip", "nvcc"])
def test_a_compiler_is_known_by_its_answer_and_its_wrapper_is_an_input(checkout):
    checkout.chips = checkout.chips[:1]
    checkout.write("device only.h", "")
    real, built = checkout.compiler, []
    checkout.compiler = checkout.script(
        "mpicxx", f'echo "$@" >>log; exec {real} -DFACTOR=$by "$@" -w'
    )
    for factor, outcome in [("3", "compiled"), ("3", "hit"), ("5", "compiled")]:
        checkout.environment["by"] = factor
        built.append(code(checkout.build()))
        assert (checkout.report["outcome"], checkout.report.get("why_whole")) == (outcome, None)
    assert built[0] == built[1] != built[2]


@hip
def test_a_wrapper_that_goes_on_after_the_compiler_runs_whole(checkout):
    wrapper = checkout.script(
        "cc", f'{CLANG} "$@" && cat note >>a.o.txt; [ ! -e a.o ] || strip -g a.o'
    )
    checkout.write("note", "")
    ours, plain = checkout.compare(*checkout.flags("-g"), compiler=wrapper)
    assert ours.read_bytes() == plain.read_bytes()
    assert "wrapper" in checkout.report["why_whole"]


@hip
def test_a_pipe_is_left_for_the_compiler_to_read(checkout):
    flags = " ".join(f"'{flag}'" for flag in checkout.flags())
    for line in (
        f"{flags} @<(echo -DNAME=f)",
        f"{flags} -Xarch_host -include/dev/stdin <<<'#define NAME f'",
    ):
        done = checkout.run("bash", "-c", f"{PROGRAMS}/passmill cc {CLANG} {line}")
        assert done.returncode == 0, done.stderr
        assert b"_Z1fv" in (checkout.folder / "a.o").read_bytes()
    assert checkout.tally() == {"untraceable": 2}


@hip
def test_other_programs_run_locally(checkout):
    checkout.write("b.cpp", "int i;")
    checkout.compare("-c", "b.cpp", "-o", "a.o", compiler="g++")
    assert (checkout.status, checkout.tally()) == (0, {"compiler": 1})
    assert "[compiler]" in checkout.launch("-v", "g++", "-c", "b.cpp").stderr
    assert checkout.launch("no-such-compiler", "-c", "b.cpp").returncode == 127


@hip
def test_without_a_service_the_steps_run_here_and_are_cached(checkout):
    for outcome, where in (("compiled", ["here", "here"]), ("hit", [])):
        assert_same_object(*checkout.compare(*checkout.flags()))
        assert (checkout.report["outcome"], checkout.where("back end")) == (outcome, where)
    stats = checkout.run(PROGRAMS / "passmill", "stats").stdout
    assert "1  hits" in stats
    assert "1  compiled" in stats


@hip
def test_verbose_says_in_words_what_the_report_says(checkout):
    checkout.build()
    checkout.write("device only.h", "#define FACTOR 5\n")
    lines = checkout.launch("--verbose", CLANG, *checkout.flags()).stderr.splitlines()
    assert lines[0].endswith(f"because {checkout.folder}/device only.h changed")
    for line, step in zip(lines[1:], checkout.report["steps"], strict=True):
        assert " ".join(line.split()).startswith(
            " ".join(f"{step['name']} {step['target']} {step['where']}".split())
        )
    checkout.build("-DMORE")
    assert checkout.report["reason"] == "the argument -DMORE is new"
    assert checkout.report["source"] == str(checkout.folder / "a.cu")


@hip
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_with_its_children(checkout, number):
    checkout.write("a.cu", SLOW)
    with checkout.begin(CLANG, *checkout.flags(*SLOW_FLAGS)) as launcher:
        children = wait_for(lambda: front_ends_of(launcher.pid))
        launcher.send_signal(number)
    assert launcher.returncode == -number
    wait_for(lambda: not any(map(is_running, children)))
    assert not list(checkout.folder.glob("a*.o*"))
    assert number == signal.SIGKILL or not list((checkout.folder / "tmp").iterdir())


def front_ends_of(pid):
    lines = (
        subprocess.getoutput(f"tr '\\0' ' ' </proc/{child}/cmdline") for child in children_of(pid)
    )
    return [child for child, line in zip(children_of(pid), lines, strict=False) if " -cc1 " in line]


@hip
@pytest.mark.parametrize("tokens", [b"", b"ab"])
def test_further_cpus_come_from_the_jobserver_and_go_back(checkout, tokens):
    checkout.write("a.cu", SLOW)
    os.mkfifo(checkout.folder / "jobs")
    jobs = os.open(checkout.folder / "jobs", os.O_RDWR | os.O_NONBLOCK)
    os.write(jobs, tokens)
    checkout.environment["MAKEFLAGS"] = "-j9 --jobserver-auth=fifo:jobs"
    with checkout.begin(CLANG, *checkout.flags(*SLOW_FLAGS)) as launcher:
        wait_for(lambda: len(front_ends_of(launcher.pid)) == 1 + len(tokens))
        assert max(len(front_ends_of(launcher.pid)) for _ in range(30)) == 1 + len(tokens)
        launcher.terminate()
    os.write(jobs, b"z")
    assert sorted(os.read(jobs, 9)) == sorted(tokens + b"z")


@hip
def test_commands_that_run_at_once_share_a_cache(checkout):
    checkout.chips = checkout.chips[:1]
    running = [checkout.begin(CLANG, *checkout.flags("-o", f"{n % 2}.o")) for n in range(6)]
    assert [launcher.wait(120) for launcher in running] == [0] * 6
    assert images(checkout.folder / "0.o") == images(checkout.folder / "1.o") != {}
    assert checkout.tally() == {"served": 6}


def test_a_missing_compiler_is_a_usage_error():
    done = subprocess.run([PROGRAMS / "passmill", "cc"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "COMPILER" in done.stderr
