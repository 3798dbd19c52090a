"""The hosts on which a daemon must confine its jobs equally well."""

import os
from dataclasses import dataclass

import pytest

from harness.commands import output
from harness.places import BUILD
from harness.requirements import unshared

WITHOUT_LANDLOCK = BUILD / "bin/without-landlock"
NOBODY = 65534


@dataclass(frozen=True)
class Host:
    sandbox: str
    as_root: bool

    def __str__(self):
        return f"{self.sandbox} as {'root' if self.as_root else 'a user'}"

    def start(self, start, folder, *flags, prefix=(), **options):
        """As the fixture `start` does. The daemon's user then owns all that is in `folder`."""
        prefix = list(prefix)
        if self.as_root and os.geteuid() != 0:
            prefix += unshared("--map-root-user")
        elif not self.as_root and os.geteuid() == 0:
            (folder / options.get("name", "daemon")).mkdir(exist_ok=True)
            output("chown", "-R", NOBODY, folder)
            prefix += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        if self.sandbox == "namespaces":
            unshared("--map-root-user")
            prefix.append(WITHOUT_LANDLOCK)
        return start("--sandbox", self.sandbox, *flags, prefix=prefix, **options)


HOSTS = [Host(kind, as_root) for kind in ("landlock", "namespaces") for as_root in (True, False)]
LANDLOCK, NAMESPACES = HOSTS[0], HOSTS[-1]

on_each_host = pytest.mark.parametrize("host", HOSTS, ids=str)
in_each_sandbox = pytest.mark.parametrize("host", [LANDLOCK, NAMESPACES], ids=str)


def without_namespaces():
    """A prefix for a host that has no Landlock, and whose limit for user namespaces is 0."""
    # Each user namespace has such a limit of its own, so the machine's stays as it is.
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    return [*unshared("--map-root-user"), "sh", "-c", forbid, "sh", WITHOUT_LANDLOCK]


def check_attempts(report):
    """Of tests/programs/prying_ptxas.cpp."""
    assert report.count("denied") == 26 and "WORKED" not in report, report
    assert "scratch folder usable" in report
