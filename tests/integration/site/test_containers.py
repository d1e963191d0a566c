"""A hand-made container is adopted, replaced by an image engine under systemd, and brought back. Podman is real."""

import shutil
from pathlib import Path

import pytest

from tests.doubles import image
from tests.doubles.gpu import install as gpus
from tests.rig.machine import Machine, dress
from tests.rig.site import Site, service
from tools import checkout, testhost

# What Podman needs inside a test host, which is itself a container.
CONTAINERS = """[containers]
keyring = false
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
[engine.runtimes]
runc = ["/usr/local/bin/runc"]
"""
RUNC = """#!/usr/bin/python3
# A test host can make no cgroups or networks and raise no limits, so its containers stay in their caller's.
import json, os, pathlib, sys
if "--bundle" in sys.argv:
    path = pathlib.Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    spaces = [each for each in config["linux"]["namespaces"] if each["type"] != "network"]
    config["linux"].update(cgroupsPath="", resources={}, namespaces=spaces, sysctl={})
    config["process"]["rlimits"] = []
    path.write_text(json.dumps(config))
os.execv("/usr/sbin/runc", ["runc", "--rootless=true", *sys.argv[1:]])
"""
IMAGE = "localhost/double:v1"
OLD = {"name": "old", "container": "old", "runtime": "podman", "port": 9001, "served_name": "old", "gpus": []}
STORAGE = '[storage]\ndriver = "vfs"\ngraphroot = "/var/lib/containers/storage"\nrunroot = "/run/containers/storage"\n'


@pytest.mark.long
def test_adoption_promotion_and_rollback_with_containers(tmp_path):
    with testhost.up(f"containers-{checkout.TAG}", packages=["podman", "runc"]) as host:
        dress(host, gpus=1)
        machine = Machine(host)
        (host.root / "etc/containers/containers.conf").write_text(CONTAINERS)
        (host.root / "etc/containers/storage.conf").write_text(STORAGE)
        (host.root / "usr/local/bin/runc").write_text(RUNC)
        (host.root / "usr/local/bin/runc").chmod(0o755)
        image.write_layer(host.root / "srv/layer.tar")
        machine.sh(f"podman import --change 'ENV PATH=/usr/bin' /srv/layer.tar {IMAGE}")
        machine.sh(f"podman run -d --name old --network host {IMAGE} sglang serve --port 9001 --served-model-name old")
        shutil.copy(Path(gpus.__file__).with_name("nvidia_ctk.py"), host.root / "usr/bin/nvidia-ctk")
        machine.sh("chmod +x /usr/bin/nvidia-ctk; touch /dev/nvidiactl")
        machine.sh("nvidia-ctk cdi generate --output=/run/cdi/nvidia.yaml")  # as its own service does
        attempt = f"podman run --rm --network host --device nvidia.com/gpu=all {IMAGE} python3 2>&1"
        assert "unresolvable CDI devices" in machine.sh(attempt, check=False)
        site = Site(tmp_path, {"one": host}).want(
            service(served="new", engine={"image": IMAGE}),
            sglang_adopt=[{**OLD, "aliases": ["chat"]}],
        )
        assert site.run("site").says("chat: SGLang's own checks passed")
        assert machine.answerer("chat") == "new"
        assert "no-additional-gids" in machine.sh("cat /etc/nvidia-container-toolkit/nvidia-cdi-refresh.env")
        release = machine.release("chat")
        assert machine.sh("podman ps --format '{{.Names}}'") == release["container"]
        assert "@sha256:" in release["engine"]["image"]
        process = machine.sh(f"cat /proc/$(podman inspect -f '{{{{.State.Pid}}}}' {release['container']})/status")
        assert f"Uid:\t{machine.sh('id -u sglang')}\t" in process and "CapBnd:\t0000000000000000" in process
        journal = machine.sh(f"journalctl -u {release['unit']}")
        assert "'api_key': '***'" in journal and release["key"] not in journal
        assert site.run("site").changed() == 0

        site.run("rollback")
        assert machine.answerer("chat") == "old"
        assert machine.sh("podman ps --all --format '{{.Names}}'") == "old"
