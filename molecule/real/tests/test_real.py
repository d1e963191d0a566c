"""One story on real SGLang, in order: it serves, it refuses a wrong release, it changes, and it goes back.

Every playbook here runs from an empty folder, from the installed archive, as a user without a checkout would run it.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.doubles.rounding import write_rounded
from tests.rig.load import Load
from tests.rig.machine import Machine
from tools import checkout, sanity, testhost

ONLY_HEALTH = {
    gate: {"skip": "Not the subject here."}
    for gate in ("tool_calls", "json", "coding", "responses", "admission", "retrieval")
}
# One release is first refused and then, with its gate skipped, promoted. That spares a start of SGLang.
# Its small chunks are a harmless change of the model's numbers.
SECOND = {"served_name": "second", "args": {"tool-call-parser": "mistral", "chunked-prefill-size": 64}}
WEATHER = {
    "name": "get_weather",
    "description": "Get the current weather in a city",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


@pytest.fixture(scope="module")
def machine(host):
    return testhost.get(host.ansible.get_variables()["testhost_name"])


@pytest.fixture(scope="module")
def client(host):
    url = f"http://127.0.0.1:{host.ansible.get_variables()['router_port']}/v1"
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=300)


@pytest.fixture(scope="module")
def play(host, machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHONPATH"))}
    env["ANSIBLE_COLLECTIONS_PATH"] = str(tmp_path_factory.mktemp("collections"))
    subprocess.run(["ansible-galaxy", "collection", "build", checkout.ROOT], cwd=folder, env=env, check=True)
    (archive,) = folder.glob("*.tar.gz")
    subprocess.run(["ansible-galaxy", "collection", "install", "--offline", archive], cwd=folder, env=env, check=True)
    archive.unlink()
    converged = host.ansible.get_variables()
    (service,) = converged["sglang_services"]

    def run(playbook, *options, **keys):
        keys["args"] = {**service["args"], **keys.get("args", {})}
        variables = {"sglang_services": [{**service, **keys}], "router_port": converged["router_port"]}
        testhost.write_inventory(folder / "hosts.json", [machine], variables, testhost.SUDO_USER)
        command = ["ansible-playbook", f"hearth.sglang.{playbook}", "-i", "hosts.json", *options]
        done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(done.stdout)
        return done

    return run


def live(machine):
    """The committed release, and the process that serves it."""
    records = machine.root / "var/lib/hearth"
    state = json.loads((records / "state.json").read_text())
    (generation,) = [each for each in state["generations"] if each["number"] == state["committed"]]
    release = json.loads(
        (records / "releases" / generation["services"]["demo"]["release"] / "release.json").read_text()
    )
    pid = machine.run(["systemctl", "show", "--value", "--property=MainPID", release["unit"]]).stdout.strip()
    argv = machine.run(["cat", f"/proc/{pid}/cmdline"]).stdout.replace("\0", " ")
    return {**release, "generation": generation["number"], "pid": pid, "argv": argv}


def assert_calls_the_tool(client):
    reply = client.chat.completions.create(
        model="llm.primary",
        messages=[{"role": "user", "content": "What is the weather in Paris?"}],
        tools=[{"type": "function", "function": WEATHER}],
        temperature=0,
        max_tokens=96,
    )
    (call,) = reply.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Paris"})


def test_the_alias_answers_a_stock_client(client):
    assert_calls_the_tool(client)


def test_the_contract_tests_hold_on_this_engine(machine, tmp_path, capsys):
    release = live(machine)

    def outside(path):
        return machine.root / str(path).lstrip("/")

    # The host's packages, under an interpreter of this machine.
    built, env = outside(Path(release["python"][0]).parent.parent), tmp_path / "env"
    (packages,) = built.glob("lib/python3.*/site-packages")
    python = sanity.find_python(packages.parent.name.removeprefix("python"))
    subprocess.run([python, "-m", "venv", "--without-pip", env], check=True)
    (env / packages.relative_to(built)).rmdir()
    (env / packages.relative_to(built)).symlink_to(packages)
    (env / "bin/sglang").write_text(f"#!{env}/bin/python\n" + (built / "bin/sglang").read_text().partition("\n")[2])
    (env / "bin/sglang").chmod(0o755)

    variables = {
        **{name: value for name, value in checkout.environment().items() if not name.startswith("ANSIBLE_")},
        "PYTHONDONTWRITEBYTECODE": "1",  # a build is never written to
        "HEARTH_REAL_ENV": str(env),
        "HEARTH_REAL_MODEL": str(outside(release["checkpoints"]["model"]["path"])),
        "HEARTH_REAL_URL": f"http://127.0.0.1:{release['port']}",
        "HEARTH_REAL_KEY": release["key"],
        "HEARTH_REAL_DTYPE": release["args"]["dtype"],
        "HEARTH_REAL_NAME": release["served_name"],
    }
    with capsys.disabled():
        done = subprocess.run([sys.executable, "-m", "pytest", "-q", "tests/real"], cwd=checkout.ROOT, env=variables)
    assert done.returncode == 0


def test_the_installed_collection_finds_nothing_to_do(machine, play):
    before = live(machine)
    for options in (["--check", "--diff"], []):
        done = play("site", *options)
        assert done.returncode == 0
        assert " changed=0 " in done.stdout.rpartition(machine.name)[2].splitlines()[0]
    assert live(machine) == before


def test_a_release_that_is_up_but_wrong_never_takes_over(machine, play, client):
    before = live(machine)
    done = play("site", **SECOND)
    assert done.returncode != 0
    assert "tool_calls" in done.stdout.partition(": failed.")[2]
    assert "mistral, fails a round trip through the chat template, and hermes passes" in done.stdout
    assert live(machine) == before
    assert_calls_the_tool(client)


def test_a_changed_flag_is_a_new_generation_and_rollback_restores_the_one_before(machine, play, client):
    before = live(machine)
    loaded = Machine(machine).engines().values()
    with Load(Machine(machine, client.base_url.port), "llm.primary", 1, pause=3, max_tokens=12, temperature=0) as load:
        done = play("site", **SECOND, gates=ONLY_HEALTH)
    assert done.returncode == 0 and "numbers stayed within its own noise" in done.stdout
    assert (load.failures, load.answerers) == ([], {"smollm2", "second"})
    after = live(machine)
    assert after["generation"] > before["generation"]
    assert "mistral" in after["argv"] and after["pid"] in loaded

    machine.run(["truncate", "--size=0", "/etc/resolv.conf", "/etc/environment"])  # no names and no proxy
    assert machine.run(["getent", "hosts", "huggingface.co"], check=False).returncode != 0
    done = play("rollback")
    assert done.returncode == 0 and "NOT PROVEN" not in done.stdout
    for gate in ("health", "tool_calls", "retrieval", "fidelity"):
        assert re.search(rf"demo +{gate} +passed", done.stdout)
    restored = live(machine)
    assert (restored["id"], restored["argv"]) == (before["id"], before["argv"])
    assert machine.run(["systemctl", "is-active", after["unit"]], check=False).returncode != 0
    assert_calls_the_tool(client)


def test_an_engine_whose_weights_have_become_coarser_no_longer_matches_its_reference(machine):
    """SGLang loads them in place, which spares a start. So this test is the last."""
    release = live(machine)
    url, weights = f"http://127.0.0.1:{release['port']}", release["checkpoints"]["model"]["path"].lstrip("/")
    coarser = machine.root / "srv/coarser/model.safetensors"
    write_rounded(machine.root / weights / "model.safetensors", coarser, "down_proj.weight", bits=0)
    machine.run(["chmod", "-R", "a+rX", "/srv/coarser"])
    engine = openai.OpenAI(base_url=url, api_key=release["key"], max_retries=0, timeout=300)
    assert engine.post("/update_weights_from_disk", body={"model_path": "/srv/coarser"}, cast_to=object)["success"]

    reference = machine.root / "var/lib/hearth/releases" / release["id"] / "reference.json"
    options = {"url": url, "model": release["served_name"], "api_key": release["key"], "reference": str(reference)}
    options.update(replies=1, reply_tokens=8)
    command = ["ansible", "localhost", "-m", "hearth.sglang.accept_fidelity", "-a", json.dumps(options)]
    env = {name: value for name, value in checkout.environment().items() if not name.startswith("ANSIBLE_")}
    done = subprocess.run(command, cwd=checkout.ROOT, env=env, capture_output=True, text=True, input="")
    assert done.returncode != 0
    assert "the numbers in prefill are further from those of demo-" in " ".join(done.stdout.split())
