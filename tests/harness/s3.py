"""A real S3-compatible server: SeaweedFS, on loopback, checking every signature."""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import urllib.parse
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from harness.daemon import wait_for
from harness.fleet import Authority
from harness.places import BUILD

WEED = BUILD / "tools/s3/bin/weed"
# The secret of each access key. The reader may not write.
KEYS = {"admin": "adm1n/s3cret+key", "writer": "wr1ter/s3cret+key", "reader": "r3ader/s3cret+key"}
_ACTIONS = {"admin": ["Admin"], "writer": ["Read", "List", "Write"], "reader": ["Read", "List"]}
_PORTS = ["s3.port", "s3.port.https", "s3.port.grpc"]
_PORTS += [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class S3:
    def __init__(self, folder: Path) -> None:
        self.folder, self.authority = folder, Authority(folder, "s3-ca")
        ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        self.port, self.tls_port = ports["s3.port"], ports["s3.port.https"]
        # It has no flag for where these go.
        self._sockets = [
            Path(f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock")
            for part in ("master", "volume", "filer", "s3")
        ]
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": secret}],
                "actions": _ACTIONS[key],
            }
            for key, secret in KEYS.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        certificate, key = self.authority.issue("s3")
        settings = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": folder / "filer.sock",
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.cert.file": certificate,
            "s3.key.file": key,
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in settings.items()]
        with (folder / "weed.log").open("wb") as log:
            self.process = subprocess.Popen(
                [str(WEED), "-logtostderr", "server", *flags],
                cwd=folder,
                # One volume for each bucket, and not seven.
                env={"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_for(lambda: self._listens() or self.process.poll() is not None)
            if self.process.poll() is not None:
                raise RuntimeError((folder / "weed.log").read_text()[-4000:])
            # Its second write waits 13 s for its master to warm up, which no test should meet.
            self.ask("PUT", "warm-up")
            for name in "ab":
                self.ask("PUT", f"warm-up/{name}", b"-")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        for file in self._sockets:
            file.unlink(missing_ok=True)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def ask(self, method: str, path: str, body: bytes = b"") -> bytes:
        """`path` is already escaped, with its query in order."""
        command = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "-X", method]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"admin:{KEYS['admin']}"]
        command += ["-H", f"x-amz-content-sha256: {hashlib.sha256(body).hexdigest()}"]
        command += ["-H", "content-type: application/octet-stream", "--data-binary", "@-"] * bool(
            body
        )
        command += [f"http://127.0.0.1:{self.port}/{path}"]
        return subprocess.run(command, input=body, stdout=subprocess.PIPE, check=True).stdout

    def objects(self, bucket: str) -> dict[str, str]:
        """When each of the first thousand was written, by its escaped path."""
        listing = ElementTree.fromstring(self.ask("GET", f"{bucket}?list-type=2"))
        return {
            urllib.parse.quote(f"{bucket}/{each.findtext('{*}Key')}"): each.findtext(
                "{*}LastModified", ""
            )
            for each in listing.iterfind("{*}Contents")
        }

    def environment(self, key: str | None = "writer", port: int | None = None) -> dict[str, str]:
        """For a daemon that uses it, and none of the user's own keys, files or endpoints."""
        return {name: "" for name in os.environ if name.startswith("AWS_")} | {
            # Should an endpoint be overlooked, the request for Amazon still ends here.
            "https_proxy": f"http://127.0.0.1:{self.port}",
            "no_proxy": "",
            "NO_PROXY": "",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_SHARED_CREDENTIALS_FILE": str(self.folder / "absent"),
            "AWS_CONFIG_FILE": str(self.folder / "absent"),
            "AWS_ACCESS_KEY_ID": key or "",
            "AWS_SECRET_ACCESS_KEY": KEYS[key] if key else "",
        }
