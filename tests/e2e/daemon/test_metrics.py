import re
import subprocess

import pytest

from harness.daemon import wait_for
from harness.modules import AMD_SAXPY, kernel
from harness.prometheus import Prometheus, fetch

pytestmark = pytest.mark.daemon


@pytest.fixture
def compiler(start):
    return start("--metrics-listen", "127.0.0.1:0")


@pytest.fixture
def port(compiler):
    return compiler.daemon.started["metrics_port"]


def test_prometheus_scrapes_what_happened(compiler, port, folder):
    with Prometheus(folder, port) as prometheus:
        first = compiler(AMD_SAXPY, "gfx90a:xnack-")
        compiler(AMD_SAXPY, "gfx90a:xnack-")
        failed = compiler(kernel("gfx942", 'call void asm sideeffect "nonsense", ""()'), "gfx942")
        compiler(AMD_SAXPY, "nonsense")
        wait_for(lambda: prometheus.query("sum(passmill_requests_total)") == [4])
        selection = sum(
            row["seconds"] for row in first.passes + failed.passes if row["name"] == "amdgpu-isel"
        )
        for expression, value in {
            'passmill_requests_total{target="gfx90a",outcome="ok"}': 2,
            'passmill_requests_total{target="gfx942",outcome="error"}': 1,
            'passmill_requests_total{target="none",outcome="invalid"}': 1,
            'passmill_request_seconds_count{cached="true"}': 1,
            'passmill_cache_hits_total{tier="memory"}': 1,
            'passmill_cache_hits_total{tier="disk"}': 0,
            "passmill_cache_misses_total": 2,
            "passmill_queue_depth": 0,
            "passmill_queue_wait_seconds_count": 2,
            "passmill_sent_bytes_total": 2 * len(first.bytes),
            'passmill_worker_restarts_total{reason="backend_error"}': 1,
            "passmill_saved_seconds_total": first.seconds,
            # The hit adds nothing to these.
            'passmill_pass_seconds_total{stage="codegen",pass="amdgpu-isel"}': selection,
            "sum(passmill_stage_seconds_total)": sum(
                r["seconds"] for r in first.passes + failed.passes
            ),
        }.items():
            assert prometheus.query(expression) == [pytest.approx(value)], expression


def test_each_scrape_has_the_passes_of_every_job_once(compiler, port):
    total = 0
    for name in ("first", "second"):
        total += sum(
            row["seconds"] for row in compiler(kernel("gfx942", name=name), "gfx942").passes
        )
        for family in ("pass", "stage"):
            values = re.findall(
                rf"(?m)^passmill_{family}_seconds_total.* (.*)", fetch(port, "/metrics")[1]
            )
            assert sum(map(float, values)) == pytest.approx(total)


def test_the_metrics_pass_promtool_and_hold_no_users_text(compiler, port):
    compiler(kernel("gfx942", name="secret_name"), "gfx942")
    compiler(AMD_SAXPY, "secret_name")
    _, text = fetch(port, "/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert "secret_name" not in text
    assert all(re.match(r"(# \w+ )?passmill_", line) for line in text.splitlines())


def test_a_draining_daemon_is_alive_but_not_ready(compiler, port):
    assert [fetch(port, path)[0] for path in ("/healthz", "/readyz", "/etc/passwd")] == [
        200,
        200,
        404,
    ]
    compiler.pause_workers()
    running = compiler.begin(AMD_SAXPY, "gfx942")
    compiler.wait_until(workers_busy=1)
    compiler.daemon.process.terminate()
    wait_for(lambda: fetch(port, "/readyz")[0] == 503)
    assert fetch(port, "/healthz")[0] == 200
    compiler.resume_workers()
    assert compiler.finish(running).status == 0
