"""compare.yml on a host with two cards, of which one serves."""

import json

import pytest
import yaml

from tests.integration.evidence.test_browser import Dom
from tests.rig.machine import Machine, dress
from tests.rig.site import Site, service
from tools import checkout, testhost

SLOW = {"DOUBLE_TOKEN_SECONDS": "0.02"}
VARIANTS = {
    "fast": {"env": {"DOUBLE_TOKEN_SECONDS": "0.001"}},
    "wrong": {"env": {"DOUBLE_TOKEN_SECONDS": "0", "DOUBLE_FAULTS": "wrong_answer"}},
}
LOAD = {"compare_concurrency": [2], "compare_output_tokens": 24, "compare_requests": 1, "compare_repeats": 2}


@pytest.mark.long
def test_the_fastest_right_variant_wins_and_the_live_release_never_notices(tmp_path):
    with testhost.up(f"compare-{checkout.TAG}") as host:
        dress(host)
        machine, site = Machine(host), Site(tmp_path, {"one": host}, **LOAD)
        site.want(service(env=SLOW)).run("site")
        before = machine.state, machine.engines()
        outcome = site.run("compare", compare_service="chat", compare_variants=VARIANTS)
        assert (machine.state, machine.engines()) == before and machine.serves_exactly_what_is_committed()
        assert not machine.sh("ls -d /var/lib/hearth/releases/*-trial /etc/systemd/system/*-trial.*", check=False)

    (path,) = tmp_path.glob("evidence/*/compare.json")
    found = json.loads(path.read_text())
    assert found["best"] == "fast" and outcome.says("Winner: fast") and path.with_name("report.html").exists()
    assert "health gate" in found["variants"]["wrong"]["cause"] and found["variants"]["live"]["gpus"] == [1]
    assert found["variants"]["fast"]["levels"][0]["bandwidth_share"] > 0
    assert yaml.safe_load(found["adopt"]) == [service(env=VARIANTS["fast"]["env"])]
    assert "sk-" not in path.read_text() + outcome.output
    dom = Dom(path.with_name("compare.html"), tmp_path / "profile")
    assert {"svg", "circle", "table"} <= dom.tags and not dom.attributes & {"src", "href"}
