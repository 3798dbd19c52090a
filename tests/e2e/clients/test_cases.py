"""Runs the table in cases.toml through every client."""

import itertools
import os
import random
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest

from e2e.clients import python_client
from e2e.clients.mock_service import MIB, MockService
from e2e.clients.pythons import PACKAGE
from harness.commands import output, run_passmill
from harness.fleet import Authority
from harness.modules import AMD_SAXPY
from harness.places import PROGRAMS
from harness.requirements import unshared

pytestmark = pytest.mark.daemon

TABLE = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
CASES = {f"{group}: {name}": case for group in TABLE for name, case in TABLE[group].items()}
GIVEN = {"options", "variables", "module_mib", "etc", "running", "mock"}
EXPECTED = {"outcome", "says", "attempts", "pauses_ms", "sent"}
OUTCOMES = ["ok", "not_compiled", "usage", "no_service"]


@pytest.fixture(scope="module")
def files(session_folder):
    """The table's placeholders that are the same for every case."""
    root = session_folder / "cases"
    for name in ("clients", "trusted", "decoy/passmilld"):
        (root / name).mkdir(parents=True)
    for program in ("passmill", "library-client"):
        shutil.copy(PROGRAMS / program, root / "clients")
    authority = Authority(root)
    shutil.copy(authority.certificate, root / "trusted")
    text = authority.certificate.read_text()
    (root / "utf16.pem").write_text(text, encoding="utf-16", newline="\r\n")
    certificate, key = authority.issue("anyone")
    return {
        "programs": PROGRAMS,
        "clients": root / "clients",
        "decoy": root / "decoy",
        "ca": authority.certificate,
        "ca_text": text,
        "ca_folder": root / "trusted",
        "utf16_ca": root / "utf16.pem",
        "other_ca": Authority(root, "other").certificate,
        "cert": certificate,
        "key": key,
    }


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def with_files_in_etc(contents, folder):
    """A prefix that runs a command with these."""
    if not contents:
        return []
    mounts = ""
    for name, text in contents.items():
        own = folder / Path(name).name
        own.write_text(text)
        mounts += f"mount --bind {shlex.quote(str(own))} /etc/{name}; "
    return [*unshared("-rm"), "sh", "-ec", mounts + 'exec "$@"', "sh"]


def run_client(client, clients, prefix, environment, module, out, options):
    """Returns the outcome, a space, and the error message."""
    if client == "command line":
        flags = [f"--{n.replace('_', '-')}={value}" for n, value in options.items() if n != "token"]
        # A flag would show the token to other users.
        if "token" in options:
            environment = environment | {"PASSMILL_TOKEN": options["token"]}
        command = [*prefix, clients / "passmill", "compile", module, "-tgfx942", "-o", out, *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode in range(len(OUTCOMES)), done.stderr
        return f"{OUTCOMES[done.returncode]} {done.stderr}"
    arguments = [module, out, *map("=".join, options.items())]
    if client == "C++":
        return output(*prefix, clients / "library-client", *arguments, env=environment, timeout=300)
    if prefix:
        command = [*prefix, sys.executable, python_client.__file__, client, *arguments]
        return output(*command, env=environment | {"PYTHONPATH": str(PACKAGE)}, timeout=300)
    # In this process where that is possible: an interpreter costs more than all the rest of a case.
    with patch.dict(os.environ, environment, clear=True):
        return python_client.compile_once(client, *arguments)


@pytest.mark.parametrize("client", ["command line", "C++", "Client", "AsyncClient"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_client_does_as_the_table_says(case, client, files, folder, user, closed_port):
    assert case.keys() <= GIVEN | EXPECTED
    size = int(case.get("module_mib", 0) * MIB)
    module = random.Random(0).randbytes(size) or AMD_SAXPY.read_bytes()
    (folder / "module").write_bytes(module)
    settings = case.get("mock", {})
    settings = settings | {"tls": settings.get("tls") and (files["cert"], files["key"])}

    with MockService(folder / "socket", **settings) as mock:
        places = files | {"folder": folder, "socket": folder / "socket"}
        places |= {"port": mock.port, "closed": closed_port}
        options, variables, etc = (
            {name: text.format_map(places) for name, text in case.get(key, {}).items()}
            for key in ("options", "variables", "etc")
        )
        environment = {name: value for name, value in user.items() if "SSL_" not in name}
        environment |= {"PASSMILL_SERVER": f"127.0.0.1:{mock.port}"} | variables
        if case.get("running"):
            assert run_passmill(environment, "address").returncode == 0
        prefix = with_files_in_etc(etc, folder)
        answer = run_client(
            client,
            files["clients"],
            prefix,
            environment,
            folder / "module",
            folder / "out",
            options,
        )

    outcome, _, message = answer.partition(" ")
    assert outcome == case.get("outcome", "ok"), message
    assert case.get("says", "").format_map(places) in message
    assert len(mock.received) == case.get("attempts", outcome == "ok")
    sent = case.get("sent", {}) | {"module": module, "targets": ["gfx942"]}
    for request in mock.received:
        assert [name for name in sent if request[name] != sent[name]] == []
    pauses = [b["time"] - a["time"] for a, b in itertools.pairwise(mock.received)]
    for pause, least in zip(pauses, case.get("pauses_ms", []), strict=False):
        assert pause * 1000 >= least
    if outcome == "ok":
        assert (
            (folder / "out").read_bytes().startswith(mock.output if mock.received else b"\x7fELF")
        )
