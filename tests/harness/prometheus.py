"""A real Prometheus that scrapes daemons on loopback."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from harness.daemon import wait_for

GRAPH_STEP_SECONDS = 0.2
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(port, path):
    """The status and the body."""
    try:
        with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def metric(daemon, name, **labels):
    """The sum of the daemon's series passmill_NAME that have these labels."""
    page = fetch(daemon.started["metrics_port"], "/metrics")[1]
    series = re.findall(rf"^passmill_{name}(\{{.*\}})? (\S+)$", page, re.MULTILINE)
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(value) for own, value in series if all(label in own for label in wanted))


class Prometheus:
    def __init__(self, folder, *metrics_ports):
        targets = [f"127.0.0.1:{port}" for port in metrics_ports]
        job = {"job_name": "passmill", "static_configs": [{"targets": targets}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        log = folder / "prometheus.log"
        flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
        with log.open("wb") as errors:
            self.process = subprocess.Popen(
                ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"], stderr=errors
            )
        listening = r'msg="Listening on" address=127.0.0.1:(\d+)'
        self.port = wait_for(lambda: re.search(listening, log.read_text()))[1]
        wait_for(lambda: fetch(self.port, "/-/ready")[0] == 200)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def query(self, expression):
        """The value of each series."""
        return [float(series["value"][1]) for series in self._ask("query", query=expression)]

    def graph(self, expression, start, end):
        """The labels of each series, and those of its values that Grafana would draw."""
        found = self._ask(
            "query_range", query=expression, start=start, end=end, step=GRAPH_STEP_SECONDS
        )
        return [
            (series["metric"], [float(value) for _, value in series["values"] if value != "NaN"])
            for series in found
        ]

    def _ask(self, endpoint, **parameters):
        status, body = fetch(self.port, f"/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]["result"]
