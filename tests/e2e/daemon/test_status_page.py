"""The status page, in a real browser. UPDATE_DOCS=1 also takes the README's picture."""

import os
import shutil
import urllib.error
import urllib.request

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from harness.api import Api, build_pb
from harness.modules import AMD_SAXPY, kernel
from harness.places import ROOT
from harness.requirements import require

READ_PAGE = """
const text = id => document.getElementById(id).innerText.replace(/\\s+/g, ' ');
const rows = id => [...document.querySelectorAll(`#${id} tr`)].map(row =>
    [row.cells[0].firstChild.data.trim(), row.cells[1].innerText, row.querySelector('.bar').offsetWidth]);
return {queue: text('queue'), workers: text('workers'), rate: text('hit-rate'), state: text('state'),
        builds: ['commands', 'missing', 'steps', 'reasons'].map(id =>
            [...document.querySelectorAll(`#${id} tr`)].map(row => row.innerText.replace(/\\s+/g, ' ').trim())),
        sources: rows('sources'), passes: rows('passes'),
        controls: document.querySelectorAll('script, form, button, input').length,
        overflows: document.documentElement.scrollWidth > document.documentElement.clientWidth};
"""


@pytest.fixture
def browser(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium"), "Chromium")
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    flags = ["headless", "no-first-run", "no-proxy-server", f"user-data-dir={folder}/browser"]
    for flag in (
        flags + [f"disable-{name}" for name in quiet] + ["no-sandbox"] * (os.geteuid() == 0)
    ):
        options.add_argument("--" + flag)
    service = Service(require(shutil.which("chromedriver"), "ChromeDriver"))
    with webdriver.Chrome(options=options, service=service) as driver:
        driver.set_window_size(980, 800)
        yield driver


def report_commands(api):
    """As the launchers of a small build would."""
    saved = {"cicc": 2.5, "host compile": 1.5, "ptxas": 0.5}
    missing = {
        "tool": {"kind": "cicc", "digest": "3f9a1c07be52" + "0" * 52},
        "version": "CUDA 12.8.93",
    }
    for times, counts in [
        (9, {"outcome": "hit", "saved_seconds": saved}),
        (1, {"outcome": "compiled", "own_hits": 5}),
        (3, {"outcome": "compiled", "missing_tools": [missing]}),
        (2, {"outcome": "local", "reason": "link"}),
        (1, {"outcome": "local", "reason": "flag", "flag": "--time=/private/times.csv"}),
    ]:
        for _ in range(times):
            api.count_command(build_pb.CountCommandRequest(**counts))


def test_the_page_shows_the_daemon_and_nothing_of_its_users(start, browser, inputs):
    compiler = start("--metrics-listen", "127.0.0.1:0")
    address = f"http://127.0.0.1:{compiler.daemon.started['metrics_port']}/"

    def look():
        browser.get(address)
        return browser.execute_script(READ_PAGE)

    page = look()
    assert page["passes"] == [] and page["builds"] == [[]] * 4
    report_commands(Api(compiler.daemon.address))
    for module, copies in [
        (inputs / "hip_matmul.gfx942.bc", 6),
        (AMD_SAXPY, 3),
        (inputs / "hip_globals.gfx942.bc", 7),
    ]:
        for _ in range(copies):
            compiler(module, "gfx942")
    hostile = kernel("gfx942", "call void @private_helper()", '"<script>private_kernel</script>"')
    assert compiler(hostile, "gfx942").error
    compiler.pause_workers()
    waiting = [compiler.begin(kernel("gfx942", name=f"private{i}"), "gfx942") for i in range(5)]
    compiler.wait_until(queued=3, workers_busy=2)

    page = look()
    assert page["queue"] == "Queue 3 jobs waiting"
    assert page["workers"].startswith("Workers busy 2 of 2")
    assert page["rate"] == "Hit rate 76.5% 17 requests, 1 failed"
    assert page["state"].startswith("Ready")
    assert [count for _, count, _ in page["sources"]] == ["13", "0", "0", "0", "4"]
    assert page["builds"] == [
        [
            "Hit in the fleet's cache 9",
            "Hit in the client's folder 5",
            "Compiled in steps 4",
            "Local run unchanged 3",
        ],
        ["cicc CUDA 12.8.93 · 3f9a1c07be52 3"],
        ["cicc 22.50 s", "host compile 13.50 s", "ptxas 4.50 s"],
        ["link 2", "flag --time 1"],
    ]
    costliest = compiler.stats()["costliest_passes"]
    assert [name for name, _, _ in page["passes"]] == [row["name"] for row in costliest]
    scale = page["passes"][0][2] / costliest[0]["seconds"]
    assert page["passes"][0][2] > 200
    assert [width for _, _, width in page["passes"]] == pytest.approx(
        [row["seconds"] * scale for row in costliest], abs=2
    )
    assert page["controls"] == 0
    assert not any(word in browser.page_source for word in ("private", "saxpy", "matmul"))
    assert [
        entry for entry in browser.get_log("browser") if "favicon" not in entry["message"]
    ] == []
    if os.environ.get("UPDATE_DOCS"):
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": 980, "height": 1250, "deviceScaleFactor": 1, "mobile": False},
        )
        browser.save_screenshot(str(ROOT / "docs/status.png"))
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True},
    )
    assert not look()["overflows"]

    compiler.resume_workers()
    assert [compiler.finish(process).status for process in waiting] == [0] * 5
    with pytest.raises(urllib.error.HTTPError, match="405"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, data=b"x")
