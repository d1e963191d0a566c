"""One host's life, in order: each test starts from where the one before left it."""

import copy
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from tests.doubles import wheelhouse
from tests.rig import scenario
from tests.rig.load import Load
from tests.rig.machine import KEY, Machine
from tests.rig.site import Site
from tools import testhost

FIRST = yaml.safe_load((Path(__file__).parents[1] / "vars/services.yml").read_text())["sglang_services"][0]


def changed(**keys):
    service = copy.deepcopy(FIRST)
    for key, value in keys.items():
        service[key] = {**service[key], **value} if isinstance(value, dict) else value
    return service


@pytest.fixture(scope="module")
def ssh():
    return scenario.over_ssh("one")


@pytest.fixture(scope="module")
def machine():
    return Machine(scenario.hosts()["one"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"), scenario.hosts(), testhost.SUDO_USER)


def test_the_engine_runs_hardened_on_loopback_with_its_key_hidden(ssh, machine):
    release = machine.release("chat")
    assert ssh.service("sglang-chat").is_running
    assert ssh.service("hearth-guard").is_enabled
    assert ssh.user("sglang").uid < 1000
    assert ssh.socket(f"tcp://127.0.0.1:{release['port']}").is_listening
    assert not ssh.socket(f"tcp://0.0.0.0:{release['port']}").is_listening
    unit = machine.sh("systemctl show sglang-chat").splitlines()
    assert {
        "User=sglang",
        "Restart=always",
        "StartLimitBurst=5",
        "LimitMEMLOCK=infinity",
        "ProtectSystem=strict",
    } <= set(unit)
    assert release["key"] not in machine.sh(
        "ps axww; systemctl show 'sglang-*'; journalctl; cat /etc/systemd/system/sglang-*"
    )
    assert ssh.run(f"grep -rs {release['key']} /var/lib/hearth /run/hearth /etc/hearth").stdout == ""
    assert KEY not in machine.sh("journalctl; cat /var/lib/hearth/state.json /etc/hearth/host.json")
    assert machine.answerer("llm.primary") == "v1"


def test_flags_and_environment_arrive_byte_for_byte(machine):
    (pid,) = machine.engines().values()
    argv = (machine.host.live_root / f"proc/{pid}/cmdline").read_text().split("\0")
    environ = (machine.host.live_root / f"proc/{pid}/environ").read_text().split("\0")
    assert argv[argv.index("--weight-version") + 1] == FIRST["args"]["weight-version"]
    assert (
        json.loads(argv[argv.index("--default-chat-template-kwargs") + 1])
        == FIRST["args"]["default-chat-template-kwargs"]
    )
    assert f"AWKWARD={FIRST['env']['AWKWARD']}" in environ


def test_a_converged_run_needs_no_hub_and_its_curl_line_works(site, machine):
    machine.sh("systemctl stop hub")
    before = machine.fingerprint(), machine.engines()
    outcome = site.want(FIRST).run("site")
    assert outcome.changed() == 0
    assert (machine.fingerprint(), machine.engines()) == before
    curl = re.search(r"^curl .*", outcome.output, re.M)[0]
    assert "Paris" in machine.sh(f"API_KEY={shlex.quote(KEY)}; {curl}")


def test_a_dry_run_shows_the_difference_and_the_outage_and_changes_nothing(site, machine):
    before = machine.fingerprint(), machine.engines()
    outcome = site.want(changed(args={"context-length": 8192})).run("site", "--check", "--diff")
    assert outcome.says("- --context-length 16384") and outcome.says("+ --context-length 8192")
    assert re.search(r"RESTART: .* loses --context-length 16384; gains --context-length 8192", outcome.output)
    assert re.search(r"OUTAGE: llm.primary will be down for about \d+ s, or some minutes longer if", outcome.output)
    assert re.search(r"^\+ExecStart=.*context-length\W+8192", outcome.output, re.M)
    assert outcome.changed() == 2  # the plan, and the unit
    assert (machine.fingerprint(), machine.engines()) == before


def test_every_mistake_is_told_at_once_before_anything_changes(site, machine):
    before = machine.fingerprint(), machine.engines()
    site.want(
        changed(args={"context-lenght": 1}, engine={"check_flags_on_host": True}),
        changed(name="b", aliases=["b"], gpus=[7]),
    )
    outcome = site.refused("site")
    assert outcome.says("context-lenght") and outcome.says("GPU 7") and outcome.says("allow_downtime=true")
    assert (machine.fingerprint(), machine.engines()) == before


def test_keys_change_whatever_else_stops_the_run(site, machine):
    def status(key):
        return machine.request("GET", "/v1/models", key=key)[0]

    before = machine.engines()
    site.want(changed(gpus=[7]))
    outcome = site.run("site", "--tags", "router", router_api_keys=[KEY, "of-a-leaver"])
    assert outcome.says("KEYS: Key 2 of router_api_keys is added.") and status("of-a-leaver") == 200
    outcome = site.refused("site")
    assert outcome.says("GPU 7") and "leaver" not in outcome.output
    assert outcome.says("were changed all the same: The key that was number 2 of router_api_keys is revoked.")
    assert (status("of-a-leaver"), status(KEY), machine.engines()) == (401, 200, before)


def test_a_wrong_release_gets_no_caller_and_stays_loaded_for_a_look(site, machine):
    site.want(changed(served_name="wrong", gpus=[1], env={"DOUBLE_FAULTS": "tool_as_text"}))
    with Load(machine, "llm.primary") as load:
        outcome = site.refused("site")
    assert outcome.says("failed its direct tool_calls gate") and outcome.says("tool-call-parser")
    before, last = outcome.output.split("failed its direct tool_calls gate")  # so it is said once
    assert "What to do: " in last and "fatal:" not in last and "The server is fired up" not in before + last
    assert (load.failures, load.answerers) == ([], {"v1"})
    assert machine.state["committed"] == 1
    assert len(machine.engines()) == 2
    assert '"failed"' in machine.sh("cat $(ls -d /var/lib/hearth/evidence/* | tail -1)/public/evidence.json")


def test_a_patched_slow_starting_release_takes_over_with_no_failed_request(site, machine):
    (site.folder / "mine.patch").write_text(wheelhouse.patch())
    slow = {"DOUBLE_START_SECONDS": "12", "DOUBLE_TOKEN_SECONDS": "0.002"}
    site.want(changed(served_name="v2", gpus=[1], engine={"patches": ["./mine.patch"]}, env=slow))
    kernel = "/var/cache/hearth/jit/{build}/triton/one/fill.cubin"
    earlier = kernel.format(**machine.release("chat")["engine"])
    machine.sh(f"runuser -u sglang -- sh -c 'mkdir -p $(dirname {earlier}); echo compiled > {earlier}'")
    with Load(machine, "llm.primary") as load:
        site.run("site", sglang_service_stall_timeout=8)
    inherited = kernel.format(**machine.release("chat")["engine"])
    assert inherited != earlier and machine.sh(f"stat -c %U {inherited}; cat {inherited}").split() == [
        "sglang",
        "compiled",
    ]
    assert (load.failures, load.answerers) == ([], {"v1", "v2"})
    assert machine.state["committed"] == 2
    assert machine.serves_exactly_what_is_committed()  # so the wrong release has been stopped too
    assert machine.sh("systemctl show -P Id sglang-chat") == machine.release("chat")["unit"]


def test_rollback_needs_no_services_in_the_inventory(site, machine):
    dry = site.want().run("rollback", "--check", "--diff")
    assert dry.says("served name: v2 -> v1") and dry.says("+ served name: v1") and machine.state["committed"] == 2
    with Load(machine, "llm.primary") as load:
        outcome = site.run("rollback")
    assert (load.failures, load.answerers) == ([], {"v1", "v2"})
    assert re.search(r"chat +tool_calls +passed 24/24", outcome.output)
    assert machine.state["committed"] == 1


def test_metrics_have_the_generation_the_last_gates_and_the_engine(machine):
    facts = machine.sh("curl -fsS 127.0.0.1:9400/metrics")
    assert "hearth_generation 1" in facts and 'hearth_gate_passed{service="chat",gate="tool_calls"} 1' in facts
    assert "sglang:" in machine.sh("curl -fsS 127.0.0.1:9400/metrics/chat")


def test_status_reports_hand_edits_and_site_puts_them_back(site, machine):
    unit = f"/etc/systemd/system/{machine.release('chat')['unit']}"
    machine.sh(f"echo Nice=7 >> {unit}; systemctl daemon-reload")
    release = machine.release("chat")
    source = machine.sh(f"ls /opt/hearth/builds/{release['engine']['build']}/env/lib/*/*/sglang/cli/main.py")
    tokenizer = f"{release['checkpoints']['model']['path']}/tokenizer.json"
    machine.sh(f"echo '# mine' >> {source}; mv {tokenizer} {tokenizer}.away")
    outcome = site.want(FIRST).run("status")
    machine.sh(f"mv {tokenizer}.away {tokenizer}")  # the hub is gone by now
    assert outcome.says(f"{source} was edited") and outcome.says("tokenizer.json is missing")
    assert outcome.says(f"DRIFT: {unit} was edited") and re.search(r"2 +rolled back", outcome.output)
    assert outcome.says("served name: v1 -> v2") and outcome.says("Cannot be returned to: chat: checkpoint")
    engines = machine.engines()
    site.run("site")
    assert "Nice=7" not in machine.sh(f"cat {unit}")
    assert machine.sh("grep -rlx '# mine' /opt/hearth --include=main.py", check=False) == ""
    assert machine.sh("grep -rhx -e Nice=7 -e '# mine' /var/lib/hearth/edited | sort -u") == "# mine\nNice=7"
    assert (machine.state["committed"], machine.engines()) == (1, engines)


def test_verify_catches_an_engine_that_went_wrong_and_changes_nothing(site, machine):
    def files():
        """All but the gates' results, which monitoring reads."""
        return [line for line in machine.fingerprint().splitlines() if not re.search(r"/(last-gates|metrics)\.", line)]

    before = files()
    machine.set_faults("chat", "lost_middle")
    assert site.refused("verify").says("failed its direct retrieval gate")
    machine.set_faults("chat")
    url = f"http://{machine.host.address}:8000"
    site.run(
        "verify",
        acceptance_url=url,
        acceptance_model="llm.primary",
        acceptance_api_key=KEY,
        acceptance_gates="json,tool_calls",
        promote_report_dir=str(site.folder / "bare"),
    )
    assert list((site.folder / "bare").glob("**/public/junit.xml"))
    assert files() == before


def test_restart_renews_the_engine_and_one_name_finds_every_releases_log(site, machine):
    ((unit, pid),) = machine.engines().items()
    outcome = site.run("restart")
    assert outcome.says("restarted. Generation 1 serves") and re.search(r"chat +tool_calls +passed", outcome.output)
    assert machine.engines()[unit] != pid and machine.serves_exactly_what_is_committed()
    logged = machine.sh("journalctl -t sglang-chat -o json --output-fields=_SYSTEMD_UNIT").splitlines()
    assert {json.loads(line).get("_SYSTEMD_UNIT") for line in logged} - {None} > {unit}


def test_prune_frees_what_was_rolled_back_and_keeps_what_serves(site, machine):
    machine.sh("mkdir /var/lib/hearth/checkpoints/mine; touch /var/lib/hearth/checkpoints/mine/keep")
    outcome = site.run("prune")
    assert outcome.says("Removed build") and outcome.says("Removed release")
    assert machine.sh("ls /var/lib/hearth/releases") == machine.release("chat")["id"]
    assert machine.sh("ls /var/lib/hearth/checkpoints/mine") == "keep"
    assert machine.serves_exactly_what_is_committed()


def test_an_embedding_model_and_a_reranker_join_and_answer_the_closing_curl_lines(site, machine):
    like = {key: FIRST[key] for key in ("model", "engine")}
    embed = {**like, "name": "embed", "kind": "embedding", "gpus": [1]}
    rank = {**like, "name": "rank", "kind": "rerank", "device": "cpu", "args": {"is-embedding": True}}
    outcome = site.want(FIRST, embed, rank).run("site")
    assert re.search(r"embed +embedding +passed 7/7 .* passed 7/7", outcome.output)
    assert re.search(r"rank +rerank +passed 6/6 .* passed 6/6", outcome.output)
    curls = re.findall(r"^curl .*", outcome.output, re.M)
    _chat, vectors, ranked = (json.loads(machine.sh(f"API_KEY={shlex.quote(KEY)}; {curl}")) for curl in curls)
    assert len(vectors["data"][0]["embedding"]) == 384 and "Paris" in ranked[0]["document"]


def test_a_new_port_is_in_the_closing_curl_line(site, machine):
    outcome = site.run("site", "--tags", "router", router_port=8001)
    curl = re.search(r"^curl .*", outcome.output, re.M)[0]
    assert outcome.says("updated the router") and ":8001/" in curl
    assert "Paris" in machine.sh(f"API_KEY={shlex.quote(KEY)}; {curl}")
