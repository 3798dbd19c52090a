"""The dashboard, the alerts and the autoscaler's metric, against a real Prometheus."""

import json
import math
import re
import time
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from e2e.deploy.deployed import ALERTS, CHART, DASHBOARD
from harness.api import Api, build_pb, pb
from harness.commands import output
from harness.compiler import Compiler
from harness.daemon import Daemon, wait_for
from harness.fleet import Redis
from harness.modules import kernel
from harness.prometheus import GRAPH_STEP_SECONDS, Prometheus
from harness.split_modules import EVERY_KERNEL
from harness.tools import CLANG_ROOT, clang_call, run_tool

ALERT_TESTS = Path(__file__).with_name("alerts.test.yaml")
PANELS = [panel for panel in json.loads(DASHBOARD.read_text())["panels"] if panel["type"] != "row"]
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


def load(first, second, turn):
    """Something of every kind: misses, hits in each tier, a merge, parts and an error."""
    module = kernel("gfx942", f"store i32 {turn}, ptr addrspace(1) %out")
    api = Api(first.daemon.address)
    assert run_tool(api, clang_call(module)).result.outcome == pb.OUTCOME_OK
    api.count_command(build_pb.CountCommandRequest(outcome="local", reason="flag", flag="-E"))
    api.count_command(build_pb.CountCommandRequest(outcome="hit", saved_seconds={"cicc": 2}))
    missing = {"tool": {"kind": "ptxas", "digest": "ab" * 32}, "version": "CUDA 12.8.93"}
    api.count_command(
        build_pb.CountCommandRequest(outcome="compiled", own_hits=3, missing_tools=[missing])
    )
    first.pause_workers()
    waiting = [first.begin(module, target) for target in ("gfx942", "gfx942", "gfx90a", "gfx1100")]
    first.wait_until(queued=1)
    # For a few scrapes to see the queue.
    time.sleep(0.7)
    first.resume_workers()
    assert all(first.finish(process).status == 0 for process in waiting)
    assert first(module, "gfx942").cached
    assert first("not IR", "gfx942").status == 1
    stores = "store volatile i32 %n, ptr addrspace(1) %out\n" * 30
    for edit in range(2):
        kernels = [kernel("gfx942", stores, f"k{turn}_{i}") for i in [*range(9), 9 + edit]]
        assert first("".join(kernels), "gfx942", EVERY_KERNEL).was_split
    # The second daemon has no memory tier.
    assert second(module, "gfx90a").cached and second(module, "gfx90a").cached


@pytest.fixture
def scraped(folder):
    """A Prometheus that watched two daemons with one Redis, and when their load began and ended."""
    with Redis(folder) as redis:
        flags = ["--metrics-listen=127.0.0.1:0", *redis.flags()]
        with (
            Daemon(folder / "first", *flags, "--toolchain", CLANG_ROOT) as first,
            Daemon(folder / "second", *flags, "--memory-cache-size=0") as second,
            Prometheus(folder, *(d.started["metrics_port"] for d in (first, second))) as prometheus,
        ):

            def catch_up():
                now = time.time()
                wait_for(lambda: prometheus.query(f"count(timestamp(up) > {now})") == [2])

            catch_up()
            start = time.time()
            for turn in range(2):
                load(Compiler(first, folder), Compiler(second, folder), turn)
            catch_up()
            # A graph's last point can lie up to a step before its end.
            yield prometheus, start, time.time() + GRAPH_STEP_SECONDS


def check_dashboard(prometheus, start, end):
    variables = {"$namespace": ".*", "$instance": ".*", "$__rate_interval": "2s"}
    variables["$__range"] = f"{math.ceil(end - start)}s"
    peaks = {}
    for panel in PANELS:
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
            graph = prometheus.graph(query, end if target.get("instant") else start, end)
            assert any(values for _, values in graph), query
            for labels, values in graph:
                legend = re.sub(r"\{(\{\w+\})\}", r"\1", target["legendFormat"])
                legend = legend.format_map(defaultdict(str, labels))
                peaks.setdefault(panel["title"], {})[legend] = max(values, default=0)
                if panel["fieldConfig"]["defaults"]["unit"] == "percentunit":
                    assert all(0 <= value <= 1.001 for value in values), query

    drawn = {title: {name for name in lines if lines[name] > 0} for title, lines in peaks.items()}
    assert {title for title in drawn if not drawn[title]} == {"Cache faults", "Worker restarts"}
    assert drawn["Hit rate by tier"] == {"memory", "disk", "shared", "merged"}
    assert drawn["Traffic"] == {"gfx942", "gfx90a", "gfx1100"}
    assert drawn["Errors"] == {"error"}
    assert drawn["Tool steps"] == {"clang"} and drawn["Reasons for local runs"] == {"flag -E"}
    assert drawn["Commands by outcome"] == {
        "hit, fleet cache",
        "hit, own cache",
        "compiled",
        "local",
    }
    assert drawn["Time saved by step"] == {"cicc"}
    # Also the first command, with which the series began.
    assert peaks["Toolchains that the fleet lacks"] == {"ptxas CUDA 12.8.93 abababababab": 2}
    assert len(drawn["Costliest passes"]) == 10
    assert peaks["Workers"]["all"] == 4
    assert peaks["Daemons"] == {"Daemons": 2} and peaks["Toolchains"] == {"Toolchains": 1}


def check_alerts(prometheus):
    """promtool's series are made up. Here each selector must match one that a daemon exports."""
    for rule in RULES:
        for selector in re.findall(r"\w+\{.*?\}", rule["expr"]):
            assert prometheus.query(selector), selector
        assert not prometheus.query(rule["expr"]), rule["alert"]


def check_autoscaler(prometheus):
    rules = yaml.safe_load((CHART.parent / "prometheus-adapter.yaml").read_text())["rules"]
    query = rules["custom"][0]["metricsQuery"].replace("<<.GroupBy>>", "instance")
    idle, busy = sorted(prometheus.query(query.replace("<<.LabelMatchers>>", 'job="passmill"')))
    assert idle == 0 < busy


def test_every_query_returns_data_under_load(scraped):
    check_dashboard(*scraped)
    check_alerts(scraped[0])
    check_autoscaler(scraped[0])


def test_each_alert_fires_when_it_should_and_not_before():
    output("promtool", "test", "rules", ALERT_TESTS)
    groups = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    firing = {
        case["alertname"]
        for group in groups
        for case in group["alert_rule_test"]
        if case.get("exp_alerts")
    }
    assert firing == {rule["alert"] for rule in RULES}
