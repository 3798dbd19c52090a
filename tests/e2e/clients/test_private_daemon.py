"""The daemon that the command line starts by itself."""

import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.commands import output, run_passmill
from harness.daemon import children_of, is_running, wait_for
from harness.modules import AMD_SAXPY
from harness.places import PROGRAMS, ROOT
from harness.requirements import require_cuda, require_rocm, unshared

pytestmark = pytest.mark.daemon


def compile_saxpy(user, *flags):
    done = run_passmill(
        user, "compile", AMD_SAXPY, "-t", "gfx942", "-o", "/dev/null", "--json", *flags
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["results"][0]


def started(folder):
    """The process of each daemon that has listened."""
    logs = "".join(log.read_text() for log in folder.glob("passmill/*.log"))
    return [int(pid) for pid in re.findall(r'"pid":(\d+)', logs)]


def test_many_clients_at_once_get_one_daemon(user, folder):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: compile_saxpy(user), range(16)))
    assert sum(not result["cached"] for result in results) == 1
    assert len(started(folder)) == 1


def test_address_names_it_and_starts_it_unless_told_not_to(user, folder):
    absent = run_passmill(user, "address", "--no-start")
    assert absent.returncode == 3 and "no daemon is running" in absent.stderr
    assert absent.stdout.startswith(f"unix:{folder}/passmill/") and not started(folder)
    for flags in ([], [], ["--no-start"]):
        assert output(PROGRAMS / "passmill", "address", *flags, env=user) == absent.stdout
    assert len(started(folder)) == 1
    address = json.loads(run_passmill(user, "address", "--json").stdout)["address"]
    assert run_passmill(user, "stats", "--server", address).returncode == 0
    assert run_passmill(user, "address", "--server", "127.0.0.1:1").stdout == "127.0.0.1:1\n"


def test_it_is_private(user, folder):
    compile_saxpy(
        user | {"PASSMILL_METRICS_LISTEN": "127.0.0.1:0", "PASSMILL_LISTEN": "127.0.0.1:0"}
    )
    assert (folder / "passmill").stat().st_mode & 0o777 == 0o700
    (pid,) = started(folder)
    held = {str(fd.readlink()) for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.exists()}
    tcp = [line.split()[9] for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    assert not held & {f"socket:[{inode}]" for inode in tcp}


def test_a_folder_that_others_can_enter_is_refused(user, folder):
    (folder / "passmill").mkdir()
    (folder / "passmill").chmod(0o777)
    done = run_passmill(user, "stats")
    assert done.returncode == 3 and "nobody else" in done.stderr


def test_each_cache_folder_has_its_own(user, folder):
    other = user | {"PASSMILL_CACHE_DIR": str(folder / "другой кэш")}
    assert not compile_saxpy(user)["cached"] and not compile_saxpy(other)["cached"]
    assert compile_saxpy(other | {"PASSMILL_CACHE_DIR": f"{folder}/./другой кэш/"})["cached"]
    assert run_passmill(other, "stop").stdout == "stopped\n"
    assert len(started(folder)) == 2


def test_stop_waits_for_it_and_the_cache_stays(user, folder):
    assert run_passmill(user, "stop").stdout == "no daemon is running\n"
    compile_saxpy(user)
    (pid,) = started(folder)
    workers = children_of(pid)
    assert run_passmill(user, "stop").returncode == 0
    assert not any(map(is_running, [pid, *workers]))
    assert compile_saxpy(user)["cached"]


def test_stop_reaches_the_daemon_of_a_container(user, folder):
    compile_saxpy(user)
    (own,) = folder.glob("passmill/*.sock")
    # The daemon will have PID 1, as one process here has, and as the daemon of a third container may.
    third = own.with_name(".1")
    third.touch()
    sibling = own.with_name(own.name.rpartition("-")[0] + "-container.sock")
    prefix = unshared("--pid", "--fork", "--kill-child", "--mount-proc")
    flags = ["--private", "--listen", f"unix:{sibling}"]
    with subprocess.Popen([*prefix, PROGRAMS / "passmilld", *flags], env=user) as container:
        try:
            wait_for(sibling.exists)
            assert output(PROGRAMS / "passmill", "stop", env=user, timeout=60) == "stopped\n"
            assert container.wait(60) == 0
        finally:
            container.kill()
    assert third.exists()


def test_it_recovers_from_a_stale_socket(user, folder):
    compile_saxpy(user)
    (pid,) = started(folder)
    os.kill(pid, signal.SIGKILL)
    (stale,) = folder.glob("passmill/*.sock")

    def refuses():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(stale)) == errno.ECONNREFUSED

    wait_for(refuses)
    assert compile_saxpy(user)["cached"]


def test_it_exits_when_idle(user, folder):
    compile_saxpy(user | {"PASSMILL_IDLE_EXIT": "0.1"})
    wait_for(lambda: not any(map(is_running, started(folder))))
    assert not list(folder.glob("passmill/*.sock"))


def test_clients_that_meet_it_as_it_exits_still_succeed(user, folder):
    keys, ended = [], threading.Event()

    def keep_compiling():
        while not ended.is_set():
            keys.append(compile_saxpy(user, "--no-cache")["key"])

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(keep_compiling) for _ in range(4)]
        try:
            for _ in range(8):
                before = len(keys)
                wait_for(lambda n=before: len(keys) >= n + 10 or any(c.done() for c in clients))
                run_passmill(user, "stop")
        finally:
            ended.set()
    for client in clients:
        client.result()
    assert len(set(keys)) == 1
    assert len(started(folder)) > 2


def test_a_daemon_that_cannot_start_says_why(user):
    done = run_passmill(user | {"PASSMILL_WORKERS": "many"}, "stats")
    assert done.returncode == 3 and "--workers" in done.stderr


def in_shell(user, folder, setup, *command):
    """What the command prints in a shell after `setup`, which may end with a prefix such as nice."""
    environment = user | {"PATH": f"{PROGRAMS}:{user['PATH']}"}
    environment["PYTHONPATH"] = str(ROOT / "client/python")
    return output("bash", "-c", f'{setup} "$@"', "bash", *command, env=environment, cwd=folder)


def described(user, folder, setup):
    """The limits of the shell's daemon, and where its toolchain is."""
    daemon = json.loads(in_shell(user, folder, setup, "passmill", "targets", "--json"))
    return daemon["limits"] | {"found": " ".join(c["detail"] for c in daemon["components"])}


def test_each_shell_gets_its_own_toolchain_and_settings(user, folder):
    for place in ("a", "b"):
        (folder / place / "rocm/amdgcn").mkdir(parents=True)
        (folder / place / "rocm/amdgcn/bitcode").symlink_to(require_rocm())
    (folder / "cuda").symlink_to(require_cuda())
    config = folder / "passmill.conf"
    assert str(folder) not in described(user, folder, "")["found"]
    assert f"{folder}/cuda/" in described(user, folder, f"CUDA_PATH={folder}/cuda")["found"]
    config.write_text("rocm-device-libs = rocm/amdgcn/bitcode\n")
    for setup in ("ROCM_PATH=rocm", f"PASSMILL_CONFIG={config}"):
        for place in ("a", "b"):
            found = described(user, folder, f"cd {place}; {setup}")["found"]
            assert f"{folder}/{place}/rocm/" in found
    for nesting in (7, 8):
        config.write_text(f"max-nesting = {nesting}\n")
        assert described(user, folder, f"PASSMILL_CONFIG={config}")["nesting"] == nesting
    assert run_passmill(user, "stop").stdout == "stopped\n"
    assert not any(map(is_running, started(folder)))


def test_one_shells_limits_do_not_reach_another(user, folder):
    in_shell(user, folder, "ulimit -f 200; umask 277; nice", "passmill", "targets")
    (limited,) = started(folder)
    table = "@t = protected addrspace(1) global <{ i8, [400000 x i8] }> <{ i8 1, [400000 x i8] zeroinitializer }>"
    (folder / "big.ll").write_text(f"{AMD_SAXPY.read_text()}\n{table}")
    in_shell(user, folder, "", "passmill", "compile", "big.ll", "-tgfx942")
    (free,) = set(started(folder)) - {limited}
    assert os.getpriority(os.PRIO_PROCESS, free) == os.getpriority(os.PRIO_PROCESS, 0)
    assert "Umask:\t0077" in Path(f"/proc/{limited}/status").read_text()


def test_both_clients_tell_the_same_shells_apart(user, folder):
    (folder / "cuda/bin").mkdir(parents=True)
    (folder / "cuda/bin/ptxas").touch()
    (folder / "relative.conf").write_text("log-file = \u00e9\r\n", encoding="utf-16")
    (folder / "absolute.conf").write_text("log-file = '~/log'\n")
    (folder / "other").mkdir()
    shutil.copy(PROGRAMS / "passmill", folder / "other")
    (folder / "other/passmilld").touch(0o700)
    relative, absolute = (f"PASSMILL_CONFIG={folder}/{n}.conf" for n in ("relative", "absolute"))
    groups = [
        [
            "",
            "cd cuda; umask 0; ulimit -Sn 100; PATH=/nowhere/bin:$PATH PASSMILL_WORKERS= EDITOR=ed",
            f"HOME={folder} PASSMILL_CACHE_DIR=\"'~/cache'\" PASSMILL_PRIORITY=batch",
        ],
        [f"PATH={folder}/cuda/bin:$PATH", f"PATH=/nowhere/bin:{folder}/cuda/bin/:$PATH"],
        [absolute, f"cd cuda; {absolute}"],
        [f"HOME=/x {absolute}"],
        [relative],
        [f"cd cuda; {relative}"],
        [f"PATH={folder}/other:$PATH"],
        *(
            [f"{name}=/x"]
            for name in ("ROCM_PATH", "CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX", "TMPDIR")
        ),
        ["PASSMILL_MAX_NESTING=5"],
        *([f"ulimit -S{limit} {1 << 43};"] for limit in "df"),
        ["ulimit -St 9000;"],
        ["ulimit -Ss 4000;"],
        ["ulimit -n 500;"],
        ["chrt --batch 0"],
    ]
    # ThreadSanitizer lifts this limit before the program starts.
    groups += [[f"ulimit -Sv {1 << 43};"]] * (PROGRAMS.parent.name != "tsan")
    groups += [["nice"]] * (os.getpriority(os.PRIO_PROCESS, 0) < 19)
    groups += [["unshare --mount"]] * (
        subprocess.run(["unshare", "--mount", "true"]).returncode == 0
    )
    cpus = os.sched_getaffinity(0)
    groups += [[f"taskset -c {min(cpus)}"]] * (len(cpus) > 1)

    # No daemon starts with this variable, and the lock of the attempt has the name of the socket.
    user = user | {"PASSMILL_IDLE_EXIT": "never"}
    program = "import os, passmill; print(passmill.Client().address); os.system('passmill stats')"
    names = []
    for group in groups:
        found = set()
        for setup in group:
            address = in_shell(user, folder, setup, sys.executable, "-c", program).strip()
            (lock,) = folder.glob("passmill/*.lock")
            lock.unlink()
            assert address == f"unix:{lock.with_suffix('.sock')}", setup
            found.add(address)
        assert len(found) == 1, group
        names += found
    assert len(set(names)) == len(groups)


def test_a_python_client_starts_no_daemon_under_the_name_of_other_surroundings(user, folder):
    program = """if True:
        import os, resource, passmill
        client = passmill.Client()
        before = client.address
        os.environ["PASSMILL_MAX_NESTING"] = "7"
        resource.setrlimit(resource.RLIMIT_CPU, (5000, 5000))
        print(client.describe().limits.nesting, client.address == before)
        print(passmill.Client().describe().limits.nesting)"""
    printed = in_shell(user, folder, "", sys.executable, "-c", program)
    assert printed.split() == ["1000", "False", "7"]


def test_python_without_the_program_uses_the_command_lines_daemon(user, folder):
    output(PROGRAMS / "passmill", "compile", AMD_SAXPY, "-tgfx942", "-o", "/dev/null", env=user)
    roots = [path for path in user["PATH"].split(":") if not Path(path, "passmilld").exists()]
    program = "import passmill; print(passmill.Client().stats().misses)"
    assert (
        in_shell(user, folder, f"PATH='{':'.join(roots)}'", sys.executable, "-c", program) == "1\n"
    )


def test_stats_and_the_cache_commands_cover_the_daemons_of_all_shells(user, folder):
    other = user | {"PASSMILL_WORKERS": "7"}
    key = compile_saxpy(other)["key"]
    for command in (["evict", key], ["clear"]):
        assert compile_saxpy(other)["cached"]
        assert run_passmill(user, "cache", *command).stdout in ("evicted\n", "cleared\n")
        assert not compile_saxpy(other)["cached"]
    assert compile_saxpy(user)["cached"]
    first, second = (json.loads(run_passmill(u, "stats", "--json").stdout) for u in (user, other))
    for stats in (first, second):
        assert (stats["requests"], stats["hits"], stats["misses"]) == (6, 3, 3)
        assert stats["costliest_passes"] and stats["seconds_compiling"] > 0
    assert second["workers"] == 7 and first["disk_cache_bytes"] == second["disk_cache_bytes"]
    assert run_passmill(user | {"PASSMILL_WORKERS": "1"}, "stop").stdout == "stopped\n"
    assert len(started(folder)) == 2 and not any(map(is_running, started(folder)))


def test_daemons_and_their_files_do_not_pile_up(user, folder):
    (folder / "passmill").mkdir(0o700)
    old = [folder / f"passmill/0.0.1-{0:08}-{0:016}.{kind}" for kind in ("err", "lock", "log")]
    unrelated = folder / "passmill/mine.err"
    subprocess.run(["touch", "-d", "2 days ago", unrelated, *old], check=True)
    compile_saxpy(user)
    wait_for(lambda: not any(path.exists() for path in old))
    (own,) = folder.glob("passmill/*.sock")
    for number in range(8):
        own.with_name(f"{own.name.rpartition('-')[0]}-{number}.sock").touch()
    wait_for(lambda: not any(map(is_running, started(folder))))
    assert unrelated.exists()
