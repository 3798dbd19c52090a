"""A machine that has glibc 2.28 and nothing else: no shell, no libstdc++, no certificates."""

import errno
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

from harness.commands import output
from harness.places import BUILD, LLVM
from harness.requirements import require, unshared

NOBODY = 65534


def old_sysroot():
    sysroot = BUILD / "tools/glibc/x86_64-conda-linux-gnu/sysroot"
    return require(sysroot.exists() and sysroot, "glibc 2.28")


def newest_glibc_of(*files):
    """The newest version that they ask for, such as (2, 17)."""
    listed = output(LLVM / "llvm-readelf", "--version-info", *files)
    return max((int(a), int(b)) for a, b in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", listed))


def old_kernel(folder):
    """A seccomp filter for bubblewrap, under which the calls that came after Linux 4.18 fail."""
    load_number, jump_if_above, give, rseq = 0x20, 0x25, 0x06, 334
    refuse, allow = 0x00050000 | errno.ENOSYS, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_above, 0, 1, rseq)]
    steps += [(give, 0, 0, refuse), (give, 0, 0, allow)]
    (folder / "filter").write_bytes(b"".join(struct.pack("HBBI", *step) for step in steps))
    return (folder / "filter").open("rb")


def bubblewrap():
    unshared("--user", "--map-root-user", "--pid", "--fork", "--mount-proc")
    return require(shutil.which("bwrap"), "bubblewrap")


class OldHost:
    """Its root is a read-only copy of the sysroot's libraries, entered in a user namespace.

    `home` is writable, and has the same path inside. What a command starts ends with it.
    """

    def __init__(self, folder):
        self._bwrap = bubblewrap()
        self.root, self.home = folder / "root", folder / "home"
        for name in ("etc", "lib64"):
            shutil.copytree(old_sysroot() / name, self.root / name, symlinks=True)
        self.home.mkdir()
        self.home.chmod(0o777)
        folder.chmod(0o755)
        self.environment = {"HOME": str(self.home), "PATH": "/nowhere"}
        # Folders of this machine, by their place inside. They are read-only.
        self.mounts = {}
        # More arguments of Popen. Root runs the commands as nobody.
        self.extra = {}
        if os.geteuid() == 0:
            self.extra = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def command(self, *command):
        """It may start with more flags of bubblewrap."""
        line = [self._bwrap, "--unshare-user", "--unshare-pid", "--die-with-parent"]
        line += ["--uid", 1000, "--gid", 1000, "--cap-drop", "ALL"]
        line += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        own = {Path("/", path.name): path for path in self.root.iterdir()}
        for place, source in (own | self.mounts).items():
            line += ["--ro-bind", source, place]
        line += ["--bind", self.home, self.home, "--chdir", self.home, "--remount-ro", "/"]
        return list(map(str, [*line, *command]))

    def options(self, **variables):
        return {"env": self.environment | variables, "cwd": "/"} | self.extra

    def run(self, *command, **variables):
        return subprocess.run(
            self.command(*command),
            capture_output=True,
            text=True,
            timeout=120,
            **self.options(**variables),
        )

    def output(self, *command, **variables):
        return output(*self.command(*command), timeout=120, **self.options(**variables))
