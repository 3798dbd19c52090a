"""What the Helm chart renders. test_kubernetes.py gives it to a real API server."""

import json
import re

import pytest
import yaml

from e2e.deploy.charts import EVERYTHING, one, render, run_pod, secrets_in
from e2e.deploy.deployed import CHART, DASHBOARD, compile_through, tool
from harness.commands import output
from harness.daemon import wait_for
from harness.fleet import PASSWORD, Redis
from harness.places import PROGRAMS
from harness.prometheus import fetch
from harness.requirements import require_cuda
from harness.tools import CLANG_ROOT


def pod_in(objects):
    return one(objects, "Deployment")["spec"]["template"]["spec"]


def test_the_chart_is_well_formed_and_of_this_version():
    output(tool("helm"), "lint", "--strict", CHART)
    version = output(PROGRAMS / "passmilld", "--version").split()[1]
    assert pod_in(render({}))["containers"][0]["image"] == f"passmill:{version}"


def test_the_default_pod_compiles_and_passes_its_probes(folder):
    objects = render({})
    pod, secrets = pod_in(objects), secrets_in(objects)
    (ca := folder / "ca.crt").write_text(secrets["passmill-tls"]["ca.crt"])
    token = secrets["passmill-tokens"]["default.token"]
    with run_pod(pod, secrets, folder / "pod") as daemon:
        assert compile_through(daemon, SERVER_CA=ca, TOKEN=token)[0] == 0
        assert compile_through(daemon, SERVER_CA=ca)[0] == 3
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            path = pod["containers"][0][probe]["httpGet"]["path"]
            assert fetch(daemon.started["metrics_port"], path)[0] == 200
    for name in ("passmill", "passmill.build.svc", "passmill.build.svc.cluster.local"):
        certificate = folder / "pod/etc/passmill/tls.crt"
        output("openssl", "verify", "-CAfile", ca, "-verify_hostname", name, certificate)


def test_two_pods_share_results_between_a_token_and_a_certificate(folder):
    key, certificate = folder / "ci.key", folder / "ci.crt"
    output(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=ci"],
        *["-keyout", key, "-out", certificate],
    )
    with Redis(folder) as redis:
        objects = render(
            {
                "sharedCache": {
                    "url": f"redis://127.0.0.1:{redis.port}",
                    "passwordSecret": "redis",
                },
                "tls": {"clientCaSecret": "clients"},
                "tenants": {
                    "default": {"namespace": "team"},
                    "ci": {"namespace": "team", "certificate": True},
                },
                "settings": {"max-input-size": 100_000_000},
            }
        )
        secrets = secrets_in(objects)
        secrets["redis"] = {"password": PASSWORD}
        secrets["clients"] = {"ca.crt": certificate.read_text()}
        (ca := folder / "ca.crt").write_text(secrets["passmill-tls"]["ca.crt"])
        with run_pod(pod_in(objects), secrets, folder / "first") as daemon:
            token = secrets["passmill-tokens"]["default.token"]
            assert not compile_through(daemon, SERVER_CA=ca, TOKEN=token)[1]["cached"]
            count = ["redis-cli", "-p", redis.port, "-a", PASSWORD, "dbsize"]
            wait_for(lambda: int(output(*count)))
        with run_pod(pod_in(objects), secrets, folder / "second") as daemon:
            _, result = compile_through(
                daemon, SERVER_CA=ca, CLIENT_CERT=certificate, CLIENT_KEY=key
            )
            assert result["cached"]


def test_a_pod_registers_several_toolchains_and_a_tenant_may_publish(folder):
    toolchains = {
        "cuda": {"volume": {"hostPath": {"path": str(require_cuda())}}},
        "llvm": {
            "volume": {"hostPath": {"path": "/usr"}},
            "root": str(CLANG_ROOT.relative_to("/usr")),
        },
    }
    objects = render({"toolchains": toolchains, "tenants": {"ci": {"publish": True}}})
    pod, secrets = pod_in(objects), secrets_in(objects)
    assert secrets["passmill-tokens"]["tokens"].splitlines()[0].endswith(" publish")
    mounts = [m for m in pod["containers"][0]["volumeMounts"] if "toolchain" in m["name"]]
    assert [mount["readOnly"] for mount in mounts] == [True, True]
    with run_pod(pod, secrets, folder / "pod") as daemon:
        assert {tool["kind"] for tool in daemon.events("tool")} >= {"ptxas", "clang"}


def test_secrets_of_the_users_own_replace_the_generated_ones():
    objects = render(
        {
            "existingTokenSecret": "a",
            "tls": {"existingSecret": "b"},
            "sharedCache": {"url": "redis://redis", "existingSecret": "c"},
        }
    )
    assert not secrets_in(objects)
    sources = pod_in(objects)["volumes"][0]["projected"]["sources"]
    assert {source["secret"]["name"] for source in sources} == {"a", "b", "c"}


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("namespaces", {"podSecurityContext": {"seccompProfile": {"type": "Unconfined"}}}),
        ("container", {"runtimeClassName": "gvisor"}),
    ],
)
def test_the_pod_can_have_another_sandbox(folder, kind, values):
    objects = render({"settings": {"sandbox": kind}} | values)
    assert pod_in(objects).get("runtimeClassName") == values.get("runtimeClassName")
    with run_pod(pod_in(objects), secrets_in(objects), folder / "pod") as daemon:
        assert daemon.events("sandbox")[0]["kind"] == kind


def test_the_files_for_a_bucket_and_for_tls_to_redis_are_where_the_daemon_is_told():
    s3 = {"credentialsSecret": "keys", "caSecret": "s3", "region": "r", "endpoint": "https://s3"}
    pod = pod_in(
        render({"sharedCache": {"url": "rediss://r,s3://b", "caSecret": "redis", "s3": s3}})
    )
    secret_at = {
        f"/etc/passmill/{item['path']}": source["secret"]["name"]
        for source in pod["volumes"][0]["projected"]["sources"]
        for item in source["secret"]["items"]
    }
    (daemon,) = pod["containers"]
    assert {
        each["name"]: secret_at.get(each["value"], each["value"]) for each in daemon["env"]
    } == {
        "AWS_SHARED_CREDENTIALS_FILE": "keys",
        "AWS_CA_BUNDLE": "s3",
        "AWS_REGION": "r",
        "AWS_ENDPOINT_URL_S3": "https://s3",
    }
    assert (
        secret_at[dict(flag.split("=", 1) for flag in daemon["args"])["--shared-cache-ca-file"]]
        == "redis"
    )


def test_a_stopping_pod_has_time_for_its_longest_job():
    pod = pod_in(render({"settings": {"drain-delay": 10, "max-job-seconds": 3000}}))
    assert pod["terminationGracePeriodSeconds"] > 3010


def test_monitoring_is_wired_to_this_release(folder):
    objects = render(EVERYTHING)
    service, monitor = one(objects, "Service"), one(objects, "ServiceMonitor")["spec"]
    labels = service["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"].items() <= labels.items()
    assert labels[monitor["jobLabel"]] == "passmill"
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]

    rules = one(objects, "PrometheusRule")["spec"]
    (folder / "rules.yaml").write_text(json.dumps(rules))
    output("promtool", "check", "rules", folder / "rules.yaml")
    assert all('namespace="build"' in rule["expr"] for rule in rules["groups"][0]["rules"])
    assert one(objects, "ConfigMap")["data"]["passmill.json"] == DASHBOARD.read_text()

    adapter = yaml.safe_load((CHART.parent / "prometheus-adapter.yaml").read_text())
    metric = one(objects, "HorizontalPodAutoscaler")["spec"]["metrics"][0]["pods"]["metric"]
    assert metric["name"] == adapter["rules"]["custom"][0]["name"]["as"]
    assert "replicas" not in one(objects, "Deployment")["spec"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"sharedCache": {"url": "redis://:open-sesame@redis"}}, "use sharedCache.passwordSecret"),
        ({"sharedCache": {"url": "s3://builds"}}, "needs sharedCache.s3.credentialsSecret"),
        ({"tenants": {"ci": {"certificate": True}}}, "needs tls.clientCaSecret"),
        ({"tenants": {"ci admin": {}}}, "ci admin"),
        ({"autoscaling": {"enable": True}}, "enable"),
        ({"toolchains": {"cuda": {"root": "usr"}}}, "volume"),
        ({"toolchains": {"cuda-13.0": {"volume": {"emptyDir": {}}}}}, "cuda-13.0"),
        ({"settings": {"sandbox": "namespaces"}}, "seccompProfile.type to Unconfined"),
        ({"settings": {"sandbox": "none"}}, "sandbox"),
        ({"replicaCount": 3}, "replicaCount"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    with pytest.raises(AssertionError, match=re.escape(complaint)):
        render(values)
