"""Compiling through the command line and a daemon, and reading the outcome."""

import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

from harness.api import Api
from harness.daemon import children_of, wait_for
from harness.requirements import require_tools_for


class Outcome:
    """One run of `passmill compile --json`. Its attributes are the first result's fields."""

    def __init__(self, status, stdout, stderr):
        self.status, self.stdout, self.stderr = status, stdout, stderr
        self.results = json.loads(stdout)["results"]

    def __getattr__(self, name):
        return self.results[0][name]

    @property
    def path(self):
        assert self.status == 0, self.stderr
        return Path(self.output)

    @property
    def bytes(self):
        return self.path.read_bytes()

    @property
    def text(self):
        return self.path.read_text()

    @property
    def error(self):
        assert self.status == 1, f"status {self.status}: {self.stderr}"
        assert "output" not in self.results[0]
        return "\n".join(d["message"] for d in self.diagnostics if d["severity"] == "error")

    @property
    def kernel_names(self):
        assert self.status == 0, self.stderr
        return [entry["name"] for entry in self.kernels]

    @property
    def compiled_kernels(self):
        assert self.status == 0, self.stderr
        return [entry["name"] for entry in self.kernels if not entry["cached"]]

    @property
    def was_split(self):
        assert self.status == 0, self.stderr
        return any(row["name"] == "write-parts" for row in self.passes)


class Compiler:
    """Compiles through the command line and a daemon."""

    numbers = itertools.count()

    def __init__(self, daemon, folder, flags=()):
        self.daemon, self.folder, self.flags = daemon, folder, flags

    def always(self, *flags):
        """A compiler that adds these flags to each command."""
        return Compiler(self.daemon, self.folder, flags)

    def file(self, module, suffix=".ll"):
        if isinstance(module, Path):
            return module
        path = self.folder / f"module{next(self.numbers)}{suffix}"
        path.write_bytes(module.encode() if isinstance(module, str) else module)
        return path

    def begin(self, module, target, *flags):
        """Starts the command. `finish` waits for it."""
        require_tools_for(target or "")
        arguments = ["compile", self.file(module), *(["-t", target] if target else []), *flags]
        arguments += self.flags
        return subprocess.Popen(
            self.daemon.command(
                *arguments, "--json", "-o", self.folder / f"out{next(self.numbers)}"
            ),
            env=os.environ | {"PASSMILL_CACHE_DIR": str(self.folder / "client")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    @staticmethod
    def finish(process):
        stdout, stderr = process.communicate(timeout=600)
        return Outcome(process.returncode, stdout, stderr)

    def __call__(self, module, target, *flags):
        return self.finish(self.begin(module, target, *flags))

    def api(self):
        return Api(self.daemon.address)

    def stats(self):
        return self.daemon.stats()

    def wait_until(self, **expected):
        wait_for(lambda: expected.items() <= self.stats().items())

    def pause_workers(self):
        """Makes jobs last until `resume_workers`. The workers must have started first."""
        workers = self.daemon.started["workers"]
        wait_for(lambda: len(self.daemon.workers()) == workers + 1)
        wait_for(lambda: all(map(is_waiting_for_a_job, self.daemon.workers())))
        self.daemon.signal_workers(signal.SIGSTOP)

    def resume_workers(self):
        self.daemon.signal_workers(signal.SIGCONT)


def is_waiting_for_a_job(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    runs_no_tool = children_of(pid) == spare_ptxas_of(pid)
    return "Seccomp:\t2" in status and "State:\tS" in status and runs_no_tool


def spare_ptxas_of(worker):
    """It alone works in the folder of the worker's descriptors."""

    def is_spare(child):
        try:
            return Path(f"/proc/{child}/cwd").readlink() == Path(f"/proc/{worker}/fd")
        except OSError:
            return False  # It has just exited.

    return list(filter(is_spare, children_of(worker)))
