"""SGLang's own checks, and a start with dummy weights, during a download. The tests run in order, on one download."""

import pytest

from tests.doubles import hub
from tests.doubles.adapter import make_adapter
from tests.rig.machine import Machine, dress, until
from tests.rig.site import Outcome, Site, service
from tools import checkout, testhost


@pytest.fixture(scope="module")
def machine():
    with testhost.up(f"rehearsal-{checkout.TAG}") as host:
        hub.make_model(host.root / "srv/hub/test/large", size=80_000_000, shards=1)
        make_adapter(host.root / "srv/hub/test/lora")
        dress(host, hub_options="--rate 100000")
        yield Machine(host)


@pytest.fixture(scope="module")
def site(machine, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), {"one": machine.host})
    site.want(service()).run("site")
    return site


def large(**keys):
    return service(served="v2", gpu=1, model="test/large", adapters={"a.sql": "test/lora"}, **keys)


def read_until(run, text):
    output = ""
    for line in run.stdout:
        output += line
        if text in line:
            return output
    pytest.fail(f"The run ended without saying {text!r}:\n{output}")


def traces(machine):
    return machine.sh("ls -d /var/lib/hearth/releases/*-rehearsal /etc/systemd/system/*-rehearsal.*", check=False)


def test_sglang_s_own_checks_refuse_beside_the_download_and_while_the_card_is_busy(site, machine):
    before = machine.engines()
    removed = {**large(env={"SGLANG_DOUBLE_REMOVED": "1"}), "name": "other", "aliases": ["other"], "adapters": {}}
    assert site.want(service(), removed).refused("site").says("refuses to start with SGLANG_DOUBLE_REMOVED: pass")

    clashing = {**removed, "env": {}, "args": {"disable-cuda-graph-padding": True, "enable-torch-compile": True}}
    telling = service(env={"DOUBLE_CHECKS": "tell"}, args={"ssl-keyfile-password": "canary"}, allow_downtime=True)
    outcome = site.want(telling, clashing).refused("site")
    assert outcome.says("other: SGLang 0.0.1 says: --disable-cuda-graph-padding is incompatible")
    assert outcome.says("I am sglang, listed with a secret: False, given ***") and "canary" not in outcome.output
    assert machine.sh("systemctl list-units --no-legend --state=active 'hearth-checkpoint-*'")
    assert machine.engines() == before and not machine.sh("ls /run/hearth/checks")


def test_too_little_memory_stops_the_run_and_not_the_download(site, machine):
    outcome = site.want(large(faults="crash_on_start")).refused("site")
    assert outcome.says("rehearse chat with dummy weights")
    assert outcome.says("found too little memory") and outcome.says("CUDA out of memory")
    assert machine.sh("systemctl list-units --no-legend --state=active 'hearth-checkpoint-*'")
    assert machine.serves_exactly_what_is_committed() and not traces(machine)


def test_it_is_never_routed_and_yields_to_a_rollback(site, machine):
    run = site.want(large(env={"DOUBLE_START_SECONDS": "600"}, faults="ignore_sigterm")).start("site")
    try:
        (unit,) = until(lambda: [unit for unit in machine.engines() if "rehearsal" in unit])
        words = machine.sh(f"systemctl show -P ExecStart {unit}")
        folder = words.split("--model-path ")[1].split()[0]
        assert "--load-format dummy" in words and "lora" not in words
        assert "config.json" in machine.sh(f"ls {folder}") and "safetensors" not in machine.sh(f"ls {folder}")
        assert machine.answerer("chat") == "v1"
        machine.sh("systemctl start hearth-rollback@1")
        assert machine.serves_exactly_what_is_committed()
        read_until(run, "has taken over this host")
    finally:
        run.terminate()
        run.communicate()


def test_any_other_failure_warns_and_the_real_start_follows(site, machine):
    run = site.want(large(faults="needs_real_weights", env={"DOUBLE_CHECKS": "crash"})).start("site")
    output = read_until(run, "proved nothing")
    machine.sh("sed -i 's/ --rate 100000//' /etc/systemd/system/hub.service; systemctl daemon-reload")
    machine.sh("systemctl restart hub")
    outcome = Outcome(None, output + run.communicate()[0])
    assert run.returncode == 0 and outcome.says("weight_scale_2"), outcome.output
    assert outcome.says("SGLang's own checks could not be run, and the run goes on. ImportError")
    assert machine.answerer("chat") == "v2" and not traces(machine)


def test_the_adapter_that_the_rehearsal_left_out_answers(machine):
    assert len(machine.release("chat")["checkpoints"]["adapter a.sql"]["spec"]["revision"]) == 40
    assert machine.answerer("a.sql") == "v2:a.sql"
    assert "tuned" in machine.chat("a.sql")[1] and "tuned" not in machine.chat("chat")[1]
    status, text = machine.request("POST", "/v1/responses", {"model": "a.sql", "input": "Hello"})
    assert status == 400 and "adapter_not_supported" in text


def test_adapters_change_on_one_card_and_come_back_with_their_release(site, machine):
    outcome = site.want({**large(), "adapters": {"a.law": "test/lora"}}).run("site", allow_downtime=True)
    assert outcome.says("Read the weights")
    assert (machine.answerer("a.law"), machine.answerer("a.sql")) == ("v2:a.law", 404)
    machine.sh("systemctl start hearth-rollback")
    assert (machine.answerer("a.law"), machine.answerer("a.sql")) == (404, "v2:a.sql")
    machine.sh("systemctl start hearth-rollback@1")
    assert (machine.answerer("chat"), machine.answerer("a.sql")) == ("v1", 404)
