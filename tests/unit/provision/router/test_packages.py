"""The decisions that no test host reaches. The package manager is a mock; real apt is in tests/integration."""

from pathlib import Path
from unittest.mock import Mock

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.os_release import OsRelease
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages.dnf import Dnf
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.packages.manager import Manager, Simulation
from ansible_collections.hearth.sglang.plugins.module_utils.provision.preflight import software
from ansible_collections.hearth.sglang.plugins.module_utils.provision.preflight.request import Request
from ansible_collections.hearth.sglang.plugins.module_utils.provision.router import packages

MIRROR = "https://mirror.invalid"
RHEL, JAMMY = OsRelease("rhel", "9.4"), OsRelease("ubuntu", codename="jammy")


@pytest.fixture
def host(tmp_path, monkeypatch):
    def put(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    def make(release, nginx=False, plan=None):
        manager = Mock(Manager)
        manager.obtainable.side_effect = lambda name: bool(plan) and name == packages.DEBIAN_NJS
        manager.simulate.return_value = plan
        manager.install.side_effect = lambda *_: put(packages.BINARY, packages.MODULES[1])
        put(*[packages.BINARY] * nginx)
        monkeypatch.setattr(packages, "ROOT", tmp_path)
        monkeypatch.setattr(packages, "run", Mock())
        monkeypatch.setattr(packages, "os_release", lambda: release)
        monkeypatch.setattr(packages.packages, "manager", lambda *_, **__: manager)
        return manager

    return make


def test_rhel_gets_a_signed_repository(host, tmp_path):
    manager = host(RHEL)
    assert packages.install(MIRROR, tmp_path).module == tmp_path / packages.MODULES[1]
    (source,) = manager.add_source.call_args.args
    entry = Dnf(1, {}, ()).source_files(source)[Path("/etc/yum.repos.d/hearth-nginx.repo")].decode().splitlines()
    assert {f"baseurl={MIRROR}/packages/centos/9/$basearch", "gpgcheck=1", "module_hotfixes=true"} <= set(entry)
    assert source.fingerprints == packages.UPSTREAM_KEYS
    assert manager.install.call_args.args[0] == ["nginx", "nginx-module-njs"]
    assert packages.run.call_args.args[0] == ["systemctl", "disable", "nginx.service"]


@pytest.mark.parametrize(
    ("release", "plan", "cause"),
    [
        (RHEL, None, "would replace the nginx"),
        (JAMMY, None, "would replace the nginx"),
        (OsRelease("ubuntu", codename="noble"), None, "universe"),
        (OsRelease("debian"), Simulation({"nginx": "1.22.1-9+deb12u2"}, []), "upgrading or replacing"),
        (OsRelease("debian"), Simulation({}, ["nginx"]), "upgrading or replacing"),
    ],
)
def test_the_users_nginx_is_never_replaced(host, tmp_path, release, plan, cause):
    manager = host(release, nginx=True, plan=plan)
    with pytest.raises(HearthError, match=cause):
        packages.install(MIRROR, tmp_path)
    assert not any(each.called for each in (manager.add_source, manager.install, manager.commit, packages.run))


@pytest.mark.parametrize("release", [RHEL, JAMMY])
def test_preflight_knows_when_nginx_org_may_not_be_added(host, release):
    def codes(repository):
        request = Request({}, settings={"router": {"nginx_repository": repository}})
        return [each["code"] for each in software.check(request)]

    host(release).lacking.side_effect = list
    assert (codes(MIRROR), codes("")) == ([], ["router-packages"])
    manager = host(release, nginx=True)
    manager.lacking.side_effect = list
    assert codes(MIRROR) == ["router-packages"]
    manager.lacking.side_effect = lambda names: [packages.DEBIAN_NJS]  # its owner has added nginx.org
    assert codes(MIRROR) == []
