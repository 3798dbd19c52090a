"""A real Prometheus that scrapes one daemon on loopback."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from kit.daemon import wait_for

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(port, path):
    """The status and the body."""
    try:
        with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=60) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


class Prometheus:
    def __init__(self, folder, metrics_port):
        job = {
            "job_name": "passmill",
            "static_configs": [{"targets": [f"127.0.0.1:{metrics_port}"]}],
        }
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
        _, body = fetch(self.port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return [float(series["value"][1]) for series in json.loads(body)["data"]["result"]]
