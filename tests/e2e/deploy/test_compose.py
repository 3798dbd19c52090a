"""The compose file's commands, with the files that it gives them. No container is involved."""

import json
import os
import re
import subprocess

import pytest
import yaml

from e2e.deploy.deployed import (
    compile_through,
    compose_services,
    daemon_in,
    mounts_of,
    moved,
    place,
)
from harness.commands import output
from harness.daemon import Daemon, wait_for
from harness.fleet import Redis
from harness.requirements import require_cuda
from harness.tools import CLANG_ROOT


class Stack:
    def __init__(self, folder, **variables):
        self.folder, self.services = folder, compose_services(**variables)

    def root(self, name):
        return place(mounts_of(self.services[name], self.folder / "volumes"), self.folder / name)

    def secrets(self, *arguments):
        service = self.services["secrets"]
        command = moved(service["entrypoint"], self.root("secrets"))
        return output(*command, *arguments, env=os.environ | service["environment"]).strip()


@pytest.fixture
def stack(folder):
    stack = Stack(folder)
    stack.secrets()
    return stack


def test_the_daemon_serves_its_tenants_and_fills_redis(stack, folder):
    (ca := folder / "ca.crt").write_text(stack.secrets("ca"))
    command = moved(stack.services["redis"]["command"], stack.root("redis"))
    with Redis(folder, command=command) as redis:
        flags = [
            flag.replace("//redis:6379", f"//127.0.0.1:{redis.port}")
            for flag in stack.services["passmill"]["command"]
        ]
        with daemon_in(stack.root("passmill"), ["--listen=0.0.0.0:7455", *flags]) as daemon:

            def status(token):
                return compile_through(daemon, SERVER_CA=ca, TOKEN=token)[0]

            assert status(stack.secrets("token")) == 0
            assert status("") == 3
            added = stack.secrets("token", "ci")
            wait_for(lambda: status(added) == 0)
            stack.secrets("revoke", "ci")
            wait_for(lambda: status(added) == 3)
            assert status(stack.secrets("token")) == 0

        count = ["redis-cli", "-p", redis.port, "dbsize"]
        assert "NOAUTH" in output(*count)
        password = (stack.root("passmill") / "etc/passmill/redis-password").read_text().strip()
        assert int(output(*count, env=os.environ | {"REDISCLI_AUTH": password})) > 0


def test_the_daemon_registers_the_toolchains_of_a_mounted_folder(folder):
    (host := folder / "host").mkdir()
    (host / "cuda").symlink_to(require_cuda())
    (host / "llvm").symlink_to(CLANG_ROOT)
    stack = Stack(
        folder, TOOLCHAIN_FOLDER=str(host), TOOLCHAINS="/toolchains/cuda:/toolchains/llvm"
    )
    root = stack.root("passmill")
    roots = moved(stack.services["passmill"]["environment"]["PASSMILL_TOOLCHAIN"].split(":"), root)
    with Daemon(root, environment={"PASSMILL_TOOLCHAIN": ":".join(roots)}) as daemon:
        assert {tool["kind"] for tool in daemon.events("tool")} >= {"ptxas", "clang"}


def test_a_tenant_has_one_token_that_reads_and_one_that_publishes(stack):
    publisher, reader = stack.secrets("publisher", "ci"), stack.secrets("token", "ci")
    assert (stack.secrets("publisher", "ci"), stack.secrets("token", "ci")) == (publisher, reader)
    tokens = stack.root("passmill") / "etc/passmill/tokens"
    assert tokens.read_text().splitlines()[1:] == [f"ci {publisher} publish", f"ci {reader}"]
    stack.secrets("revoke", "ci")
    assert len(tokens.read_text().splitlines()) == 1


def test_a_second_start_keeps_the_secrets_and_certifies_new_names(stack, folder):
    def contents():
        files = (folder / "volumes").glob("*/*")
        return {path: path.read_text() for path in files if path.name != "tls.crt"}

    before = contents()
    assert len(set(before.values())) == len(before) == 8
    Stack(folder, SERVER_NAMES="build.example,192.0.2.7").secrets()
    assert contents() == before
    certificate = stack.root("passmill") / "etc/passmill/tls.crt"
    for name in ("hostname=build.example", "ip=192.0.2.7", "hostname=passmill"):
        check = ["-CAfile", folder / "volumes/authority/ca.crt", f"-verify_{name}", certificate]
        output("openssl", "verify", "-purpose", "sslserver", *check)


@pytest.mark.parametrize("arguments", [["token", "a admin"], ["revoke"], ["revoke", "x"], ["x"]])
def test_a_wrong_command_changes_no_tenant(stack, arguments):
    tokens = stack.root("passmill") / "etc/passmill/tokens"
    before = tokens.read_text()
    command = moved(stack.services["secrets"]["entrypoint"], stack.root("secrets"))
    assert subprocess.run([*command, *arguments], capture_output=True).returncode == 2
    assert tokens.read_text() == before


def test_prometheus_and_grafana_find_what_they_are_given(stack):
    config = stack.root("prometheus") / "etc/prometheus/prometheus.yml"
    assert re.search(r"[1-9]\d* rules found", output("promtool", "check", "config", config))

    root, variables = stack.root("grafana"), stack.services["grafana"]["environment"]
    password = root / variables["GF_SECURITY_ADMIN_PASSWORD__FILE"][1:]
    assert password.read_text().strip() == stack.secrets("grafana-password")
    providers = yaml.safe_load(
        (root / "etc/grafana/provisioning/dashboards/passmill.yaml").read_text()
    )
    (dashboard,) = (root / providers["providers"][0]["options"]["path"][1:]).iterdir()
    assert dashboard == root / variables["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"][1:]
    assert json.loads(dashboard.read_text())["panels"]


def test_only_the_daemons_own_port_can_leave_the_machine():
    def open_ports(**variables):
        services = compose_services(**variables).values()
        ports = [port for service in services for port in service.get("ports", [])]
        return [port["target"] for port in ports if port["host_ip"] != "127.0.0.1"]

    assert open_ports() == []
    assert open_ports(SERVER_ADDRESS="0.0.0.0") == [7455]
