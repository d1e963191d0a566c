"""A driver upgrade through site.yml, on two hosts with the stand-ins of molecule/driver."""

from contextlib import ExitStack

from tests.doubles.driver import catalog, machine, repository
from tests.patchday.rig import Callers, powered
from tests.rig.machine import Machine, dress
from tests.rig.site import Site, service
from tools import checkout, testhost


def test_one_host_at_a_time_is_rebooted_and_proven_and_the_rollout_follows(tmp_path):
    group, mirror = f"driver-{checkout.TAG}", tmp_path / "mirror"
    with ExitStack() as stack:
        hosts = {}
        for name in ("a", "b"):
            hosts[name] = stack.enter_context(testhost.up(f"{group}-{name}", group=group, packages=["kmod"]))
        fingerprint = repository.build(mirror)
        for host in hosts.values():
            machine.equip(host, mirror, "debian12", "h100")
            dress(host, gpus=0)
        site = Site(tmp_path, hosts, sglang_service_lease=120, sglang_service_drain_notice=3).want(
            service(),
            nvidia_driver_repository_url=f"{machine.MIRROR}/nvidia",
            nvidia_driver_key_fingerprint=fingerprint,
            nvidia_driver_version=catalog.OLD,
        )
        site.run("site")
        fleet = {name: Machine(host) for name, host in hosts.items()}

        site.want(service(aliases=["chat", "new"]), nvidia_driver_version=catalog.NEW)
        site.variables.update(nvidia_driver_allow_live_change=True, nvidia_driver_reboot=True)
        callers = Callers(fleet)
        with powered(fleet), callers.running(callers=2):
            outcome = site.run("site")
        print(f"{callers.whole} streams arrived whole, and {len(callers.failures)} failed.")
        assert (callers.failures, callers.outs) == ([], [{"a"}, {"b"}])
        for name, each in fleet.items():
            assert outcome.says(f"{name}: committed") and each.answerer("new") == "v1"
            assert each.sh("ls -d /var/lib/hearth/evidence/*-verify")
            assert each.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader").startswith(catalog.NEW)
