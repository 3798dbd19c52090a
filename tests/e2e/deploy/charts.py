"""The Helm chart's objects, and a pod's files as the kubelet would lay them out."""

import base64
import json

import yaml

from e2e.deploy.deployed import CHART, daemon_in, tool
from harness.commands import output

EVERYTHING = {
    "autoscaling": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "alerts": {"enabled": True},
    "dashboard": {"enabled": True},
    "sharedCache": {"url": "redis://127.0.0.1:6379"},
    "sidecars": [{"name": "logs", "image": "logs"}],
    "tenants": {"ci": {"admin": True, "namespace": "team", "publish": True}},
    "toolchains": {"cuda": {"volume": {"persistentVolumeClaim": {"claimName": "cuda"}}}},
}


def render(values):
    command = [tool("helm"), "template", "passmill", CHART, "--namespace=build", "--values=-"]
    return list(filter(None, yaml.safe_load_all(output(*command, input=json.dumps(values)))))


def one(objects, kind):
    (found,) = (item for item in objects if item["kind"] == kind)
    return found


def secrets_in(objects):
    return {
        item["metadata"]["name"]: {k: base64.b64decode(v).decode() for k, v in item["data"].items()}
        for item in objects
        if item["kind"] == "Secret"
    }


def run_pod(pod, secrets, root):
    """The pod's daemon. Only its drain delay is changed, which would make each test wait."""
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"][1:]
        if "hostPath" in volumes[mount["name"]]:
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.symlink_to(volumes[mount["name"]]["hostPath"]["path"])
            continue
        folder.mkdir(parents=True)
        projected = volumes[mount["name"]].get("projected", {"sources": []})
        for source in projected["sources"]:
            for item in source["secret"]["items"]:
                path = folder / item["path"]
                path.write_text(secrets[source["secret"]["name"]][item["key"]])
                path.chmod(projected["defaultMode"])
    return daemon_in(root, [*container["args"], "--drain-delay=0"])
