"""Installing Debian's real packages with real apt, on a systemd host whose only sources are made here."""

import functools
import hashlib
import json
import re
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tools import testhost

LIBRARY = Path(__file__).parents[3] / "plugins/module_utils"
CONVERGE = """
import json, sys
sys.path.insert(0, "/mnt/library")
from hearth.base.layout import Layout
from hearth.provision.router import api
api.converge(Layout(), json.load(sys.stdin), False)
"""


def run(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, check=True, capture_output=True).stdout


def index(folder, debs):
    entries = []
    for deb in debs:
        content = deb.read_bytes()
        where = f"Filename: {deb.relative_to(folder)}\nSize: {len(content)}\n"
        entries.append(f"{run('dpkg-deb', '-f', deb).decode()}{where}SHA256: {hashlib.sha256(content).hexdigest()}\n")
    return "\n".join(entries)


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debs")
    folder.chmod(0o755)
    run("apt-get", "download", "nginx", "nginx-common", "libnginx-mod-http-js", cwd=folder)
    (folder / "Packages").write_text(index(folder, folder.glob("*.deb")))
    return folder


@pytest.fixture
def host(debs):
    with testhost.up("router-install", "bare", binds=[f"{LIBRARY}:/mnt/library/hearth", f"{debs}:/mnt/debs"]) as made:
        (made.root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/mnt/debs ./\n")
        yield made


def converge(host, **settings):
    """The error's text; empty on success."""
    return host.run(["python3", "-B", "-c", CONVERGE], input=json.dumps(settings), check=False).stderr


def assert_only_ours_runs(host):
    assert host.run(["systemctl", "is-active", "hearth-router"]).stdout == "active\n"
    assert host.run(["systemctl", "is-enabled", "nginx"], check=False).stdout == "disabled\n"
    assert host.run(["journalctl", "-q", "-u", "nginx"]).stdout == ""  # not even for a moment


def test_a_bare_host_gets_no_server_on_port_80(host):
    assert converge(host) == ""
    assert_only_ours_runs(host)


def test_the_users_nginx_is_not_reloaded_or_reconfigured(host):
    def state():
        workers = host.run(["sh", "-c", "pgrep -P $(cat /run/nginx.pid)"]).stdout
        return workers, host.run(["nginx", "-T"]).stdout, host.run(["systemctl", "is-enabled", "nginx"]).stdout

    host.run(["sh", "-c", "apt-get update && apt-get install -y nginx"])
    before = state()
    assert converge(host) == ""
    assert state() == before


def make_mirror(root, debs):
    """nginx.org's layout and package name, holding Debian's binaries, signed with a new key. Its fingerprint."""
    suite, pool, unpacked = root / "packages/ubuntu/dists/jammy", root / "packages/ubuntu/pool", root / "unpacked"
    listing = f"nginx/binary-{run('dpkg', '--print-architecture').decode().strip()}/Packages"
    for folder in ((suite / listing).parent, pool, root / "keys"):
        folder.mkdir(parents=True)
    run("cp", *debs.glob("nginx*.deb"), pool)
    run("dpkg-deb", "-R", *debs.glob("libnginx*.deb"), unpacked)
    control = unpacked / "DEBIAN/control"
    control.write_text(control.read_text().replace("Package: libnginx-mod-http-js", "Package: nginx-module-njs"))
    run("dpkg-deb", "-Znone", "-b", unpacked, pool)
    packages = index(pool.parent, pool.glob("*.deb")).encode()
    (suite / listing).write_bytes(packages)
    sums = f"SHA256:\n {hashlib.sha256(packages).hexdigest()} {len(packages)} {listing}\n"
    (suite / "Release").write_text(f"Codename: jammy\nComponents: nginx\nDate: Mon, 01 Jan 2024 00:00:00 UTC\n{sums}")
    gpg = ("gpg", "--batch", "--homedir", root, "--passphrase", "")
    try:
        run(*gpg, "--quick-generate-key", "test", "ed25519")
        run(*gpg, "--armor", "-o", root / "keys/nginx_signing.key", "--export")
        run(*gpg, "-o", suite / "InRelease", "--clearsign", suite / "Release")
        return run(*gpg, "--with-colons", "--list-keys").decode().partition("fpr:")[2].split(":")[8]
    finally:
        run("gpgconf", "--homedir", root, "--kill", "gpg-agent")


def test_a_distribution_without_njs_takes_it_from_a_mirror_of_nginx_org(host, debs, tmp_path):
    tools = host.root / "srv/tools"  # the distribution has only gpg, which a bare host lacks
    tools.mkdir()
    needs = run("dpkg-query", "--show", "--showformat=${Depends}", "gpg").decode()
    run("apt-get", "download", "gpg", "gpgconf", re.search(r"libassuan\d+", needs)[0], cwd=tools)
    (tools / "Packages").write_text(index(tools, tools.glob("*.deb")))
    (host.root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/tools ./\n")
    (host.root / "usr/lib/os-release").write_text('ID=ubuntu\nVERSION_ID="22.04"\nVERSION_CODENAME=jammy\n')
    assert "router_nginx_repository is empty" in converge(host, nginx_repository="")
    fingerprint = make_mirror(tmp_path, debs)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer((host.gateway, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://{host.gateway}:{server.server_port}"
        try:
            assert "Cannot fetch the signing key" in converge(host, nginx_repository=f"{mirror}/nothing")
            assert f"holds {fingerprint}, not the expected" in converge(host, nginx_repository=mirror)
            assert not list(host.root.glob("etc/apt/sources.list.d/hearth*"))
            assert converge(host, nginx_repository=mirror, nginx_key_fingerprint=fingerprint) == ""
        finally:
            server.shutdown()
    assert_only_ours_runs(host)
