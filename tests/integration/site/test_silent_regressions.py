"""Releases that answer rightly and are still worse. It runs on the newest ansible-core; the rest use the oldest."""

import ansible_runner
import pytest

from tests.rig.machine import Machine, dress
from tests.rig.site import ROOT, Site, service
from tools import checkout, sanity, testhost

GATES = {
    "health": {"select": []},
    "retrieval": {"skip": "Not the subject here."},
    "speed": {"runs": 3, "prompt_tokens": 256, "output_tokens": 24},
}


def paced(seconds, **keys):
    return service(served=f"v{seconds}", env={"DOUBLE_TOKEN_SECONDS": str(seconds)}, gates=GATES, **keys)


@pytest.mark.long
def test_a_slower_or_silently_changed_release_is_refused(tmp_path):
    with testhost.up(f"silent-{checkout.TAG}") as host:
        dress(host)
        machine, site = Machine(host), Site(tmp_path, {"one": host}, allow_downtime=True)
        site.programs = sanity.install(sanity.CORES["newest"])
        site.want(paced(0.01)).run("site")

        slower = site.want(paced(0.1)).refused("site")
        assert machine.release("chat")["bandwidth_limit"] > 0
        assert slower.says("failed its direct speed gate") and slower.says("DOUBLE_TOKEN_SECONDS=0.01 -> 0.1")
        changed = site.want(paced(0.01, faults="silent_override", resolved={"ep_size": 1})).refused("site")
        assert changed.says("did not resolve as required") and changed.says("ep_size")
        assert machine.state["committed"] == 1 and machine.serves_exactly_what_is_committed()

        events = []
        ansible_runner.run(
            private_data_dir=str(tmp_path),
            playbook=str(ROOT / "playbooks/status.yml"),
            inventory=str(site.inventory),
            envvars=site.environment,
            event_handler=events.append,
        )
        (committed,) = events[-1]["event_data"]["artifact_data"]["hearth_status"]["one"]["generations"][1:]
        assert committed["services"]["chat"]["speed"]["decode_tok_s"] > 0

        site.run("rollback", promote_rollback_to=0)
        assert (machine.engines(), machine.answerer("chat")) == ({}, 404)
