"""The role alone, over SSH, on hosts that have only python3."""

import json
import subprocess
import sys

from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, uv

from tests.doubles import wheelhouse
from tools import checkout, testhost

PLAY = """
- hosts: all
  become: true
  gather_facts: false
  roles: [hearth.sglang.sglang_build]
  post_tasks:
    - ansible.builtin.debug:
        msg: "built {{ sglang_build_result.id }}"
"""
# Holds the package lock for a while, as unattended upgrades do, while a build asks for a package.
WHILE_LOCKED = """
import fcntl, sys, threading
sys.path.insert(0, "/mnt")
from module_utils.provision.build import system
lock = open("/var/lib/apt/lists/lock", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
threading.Timer(2, lock.close).start()
print(system.has_library("libnuma.so.1"))
system.install([system.NUMA], {}, lambda stage: None)
print(system.has_library("libnuma.so.1"))
"""


def play(host, folder, variables, *options):
    testhost.write_inventory(folder / "hosts.json", [host])
    (folder / "play.yml").write_text(PLAY)
    (folder / "vars.json").write_text(json.dumps({f"sglang_build_{name}": value for name, value in variables.items()}))
    words = ["ansible-playbook", "-i", folder / "hosts.json", folder / "play.yml", "-e", f"@{folder}/vars.json"]
    done = subprocess.run(
        [*words, *options], cwd=checkout.ROOT, env=checkout.environment(), capture_output=True, text=True
    )
    sys.stdout.write(done.stdout + done.stderr)
    return done.stdout + done.stderr


def test_a_host_with_no_route_out_builds_from_an_exported_folder(layout, wheels, tmp_path):
    shared = tmp_path / "shared"
    online = {"find_links": [str(wheels)], "index_url": uv.index_url({}), "export_to": str(shared)}
    outside = api.ensure({"version": "0.0.1", "packages": ["six"]}, layout, online)
    assert not api.ensure({"version": "0.0.1", "packages": ["six"]}, layout, online)["changed"]

    (tmp_path / "mine.patch").write_text(wheelhouse.patch("mine"))
    variables = {
        "engine": {"version": "0.0.1", "packages": ["six"], "patches": ["mine.patch"]},
        "find_links": ["/mnt/wheels"],
        "constraints": outside["packages"],
        "environment": {"UV_INDEX_A_PASSWORD": "hunter2", **{f"DIGIT_{n}": str(n) for n in range(10)}},
    }
    with testhost.up(f"build-closed-{checkout.TAG}", binds={str(shared): "/mnt/wheels"}) as host:
        assert "default" not in host.run(["ip", "route"]).stdout
        assert "changed=1" in play(host, tmp_path, variables, "--check", "--diff")
        assert not (host.root / "opt/hearth").exists()

        first = play(host, tmp_path, variables)
        [build] = (host.root / "opt/hearth/builds").glob("[!.]*")
        assert "changed=1" in first
        assert f"built {build.name}" in first
        assert json.loads((build / "build.json").read_text())["packages"] == outside["packages"]
        as_service = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        assert "mine" in host.run([*as_service, f"/opt/hearth/builds/{build.name}/env/bin/sglang", "version"]).stdout
        assert host.run(["find", "/opt/hearth/builds", "!", "-type", "l", "-perm", "/o+w"]).stdout == ""

        again = play(host, tmp_path, variables, "-vvv")
        assert "changed=0" in again
        assert "failed=0" in again
        assert "hunter2" not in again + host.run(["journalctl"]).stdout
        assert host.run(["sh", "-c", "command -v g++ || command -v pip || command -v podman"], check=False).stdout == ""


def test_a_system_package_is_installed_once_the_package_lock_is_free():
    binds = {str(checkout.ROOT / "plugins"): "/mnt"}
    with testhost.up(f"build-apt-{checkout.TAG}", image="bare", network="online", binds=binds) as host:
        assert host.run(["python3", "-B", "-c", WHILE_LOCKED]).stdout.split() == ["False", "True"]
