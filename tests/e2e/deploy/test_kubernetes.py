"""The chart in a real control plane on loopback. It has no nodes, so pods are made but not run."""

import contextlib
import json
import os
import secrets
import subprocess

import pytest

from e2e.deploy.charts import EVERYTHING, one, run_pod, secrets_in
from e2e.deploy.deployed import CHART, compile_through, running, tool
from harness.commands import output
from harness.daemon import wait_for
from harness.fleet import free_port
from harness.guides import run_shell

pytestmark = pytest.mark.full


class Cluster:
    def __init__(self, config):
        tools = [tool("kubectl", "kubernetes").parent, os.environ["PATH"]]
        self.environment = {"KUBECONFIG": str(config), "HOME": str(config.parent)}
        self.environment["PATH"] = ":".join(map(str, tools))

    def kubectl(self, *arguments, **options):
        return output("kubectl", *arguments, env=self.environment, **options)

    def is_ready(self):
        command = ["kubectl", "get", "--raw=/readyz"]
        return subprocess.run(command, env=self.environment, capture_output=True).returncode == 0

    def get(self, namespace, kinds):
        return json.loads(self.kubectl("-n", namespace, "get", kinds, "-o", "json"))["items"]

    def restricted(self, namespace):
        self.kubectl("create", "namespace", namespace)
        self.kubectl(
            "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"
        )
        return namespace

    def deploy(self, namespace, values):
        """Returns the notes."""
        command = [tool("helm"), "upgrade", "--install", "passmill", CHART, "-n", namespace, "-f-"]
        printed = output(*command, env=self.environment, input=json.dumps(values))
        return printed.partition("NOTES:")[2]

    def wait_for_pods(self, namespace, count):
        return wait_for(lambda: len(pods := self.get(namespace, "pods")) == count and pods)


def stand_in_for(kind):
    """A kind of the Prometheus Operator, without its schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def cluster(session_folder):
    (folder := session_folder / "cluster").mkdir()
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(), folder / "accounts.key"
    output("openssl", "genrsa", "-out", key)
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    cluster = Cluster(folder / "config")
    server = [
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/apiserver.crt",
    ]
    cluster.kubectl("config", "set-cluster", "test", *server)
    cluster.kubectl("config", "set-credentials", "test", f"--token={token}")
    cluster.kubectl("config", "set-context", "test", "--cluster=test", "--user=test")
    cluster.kubectl("config", "use-context", "test")

    with contextlib.ExitStack() as programs:

        def start(name, *flags):
            programs.enter_context(
                running(folder / f"{name}.log", tool(name, "kubernetes"), *flags)
            )

        start(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
        )
        start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            f"--token-auth-file={folder}/tokens",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        wait_for(cluster.is_ready, 120)
        start(
            "kube-controller-manager",
            f"--kubeconfig={folder}/config",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=deployment,disruption,horizontalpodautoscaling,replicaset,serviceaccount",
        )
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.kubectl("create", "-f-", input=json.dumps(stand_in_for(kind)))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster


def test_the_defaults_make_restricted_pods_that_the_notes_can_reach(cluster, folder):
    namespace = cluster.restricted("defaults")
    notes = cluster.deploy(namespace, {})
    pod = cluster.wait_for_pods(namespace, 2)[0]
    service = one(cluster.get(namespace, "services"), "Service")["spec"]
    assert service["clusterIP"] == "None"
    assert service["selector"].items() <= pod["metadata"]["labels"].items()
    wait_for(lambda: cluster.get(namespace, "pdb")[0]["status"]["expectedPods"] == 2)

    commands = [line for line in notes.splitlines() if line.startswith("  ")]
    script = "\n".join([*commands, 'echo "$PASSMILL_SERVER_CA" "$PASSMILL_TOKEN"'])
    ca, token = run_shell(script, folder, cluster.environment).split()
    with run_pod(
        pod["spec"], secrets_in(cluster.get(namespace, "secrets")), folder / "pod"
    ) as daemon:
        assert compile_through(daemon, SERVER_CA=ca, TOKEN=token)[0] == 0


def test_every_option_at_once_is_accepted(cluster):
    namespace = cluster.restricted("everything")
    cluster.deploy(namespace, EVERYTHING)
    # The Deployment alone would make one pod: the second is the autoscaler's minimum.
    pod = cluster.wait_for_pods(namespace, 2)[0]
    assert pod["spec"]["initContainers"][0]["restartPolicy"] == "Always"
    assert len(cluster.get(namespace, "servicemonitors,prometheusrules,hpa,configmaps")) == 4


def test_the_namespace_does_refuse_a_looser_pod(cluster):
    namespace = cluster.restricted("loose")
    cluster.deploy(namespace, {"securityContext": {"allowPrivilegeEscalation": True}})
    wait_for(lambda: "violates PodSecurity" in json.dumps(cluster.get(namespace, "replicasets")))
    assert not cluster.get(namespace, "pods")


def test_secrets_survive_an_upgrade(cluster, folder):
    namespace = cluster.restricted("upgrade")

    def deploy(**values):
        cluster.deploy(namespace, {"sharedCache": {"url": "redis://redis"}} | values)
        found = secrets_in(cluster.get(namespace, "secrets"))
        return {name: data for name, data in found.items() if name.startswith("passmill-")}

    first = deploy()
    assert len(first) == 4 and deploy(replicas=3) == first

    changed = deploy(tenants={"ci": {}}, tls={"extraNames": ["build.example"]})
    assert {name for name in first if first[name] != changed[name]} == {
        "passmill-tls",
        "passmill-tokens",
    }
    assert first["passmill-tokens"]["tokens"] in changed["passmill-tokens"]["tokens"]
    (ca := folder / "ca.crt").write_text(first["passmill-tls"]["ca.crt"])
    check = ["openssl", "verify", "-CAfile", ca, "-verify_hostname", "build.example"]
    output(*check, input=changed["passmill-tls"]["tls.crt"])

    removed = deploy(tenants={"ci": {}, "default": None})["passmill-tokens"]
    assert removed["tokens"] == f"ci {changed['passmill-tokens']['ci.token']}\n"
    assert "default.token" not in removed
