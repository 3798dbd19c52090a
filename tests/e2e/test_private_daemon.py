"""The daemon that the command line starts by itself."""

import errno
import json
import os
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kit.daemon import children_of, is_running, wait_for
from support import AMD_SAXPY, run_passmill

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
