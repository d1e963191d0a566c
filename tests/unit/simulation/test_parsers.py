"""A service that names no parsers gets its build's choice once, and keeps it."""

from collections import defaultdict

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.advice import verified_command
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve

from tests.simulation.inventory import inventory
from tests.simulation.story import Story

CHAT = {"name": "chat", "model": "org/m", "gpus": [0], "engine": "0.0.1", "env": {"TRAIT": ""}}
TOOLS, REASONING = "tool-call-parser", "reasoning-parser"


def verdict(chosen, why="it fits"):
    return {"chosen": chosen, "why": why, "fitting": [chosen] if chosen else [], "guess": "guessed"}


class SameForEveryModel(defaultdict):
    def get(self, key):
        return self[key]


class Host:
    def __init__(self):
        self.story, self.advice, self.offered = Story(), None, None
        self.builds = self.story.machine.builds
        self.builds.status = self._status
        self.story.guard.restart()

    def _status(self, layout, name):
        self.builds.present.add(name)
        record = type(self.builds).status(self.builds, layout, name)
        if record and self.offered:
            record["description"] = {"flags": {TOOLS: {"takes": "1", "choices": self.offered}}}
            record["description"]["flags"].update({"enable-metrics": {"takes": "0"}, "tp-size": {"takes": "1"}})
        return record and {**record, "advice": SameForEveryModel(lambda: self.advice)}

    def advises(self, tools, reasoning=None):
        self.advice = {
            "parsers": {TOOLS: verdict(tools), REASONING: verdict(reasoning, "it fits" if reasoning else "")}
        }

    def site(self, update_pins=False, pins=None, **keys):
        """Returns the parsers that then serve."""
        wanted = resolve({"sglang_services": [{**CHAT, **keys}]})
        asked = {**inventory([], reinstall=True), "wanted": wanted, "update_pins": update_pins, "pins": pins or {}}
        self.command = self.story.let_run(self.story.begin("site", asked))
        assert self.command.succeeded, self.command.error
        (self.candidate,) = self.command.proposal.binding.candidates
        return self.parsers()

    def parsers(self):
        return self.engine().release.args.get(TOOLS), self.engine().release.args.get(REASONING)

    def engine(self):
        (engine,) = self.story.machine.servers.engines()
        return engine

    def told(self):
        return " ".join(each["message"] for each in [*self.candidate.parsers.findings, *self.candidate.parsers.lacks])


@pytest.fixture
def host():
    made = Host()
    yield made
    made.story.end()


def test_a_new_service_gets_the_choice_and_keeps_it_until_its_user_asks(host):
    host.advises("qwen", "qwen3")
    assert host.site() == ("qwen", "qwen3") and "is qwen, because it fits" in host.told()
    pid = host.engine().pid
    host.advises("hermes", "qwen3")
    assert host.site() == ("qwen", "qwen3") and host.engine().pid == pid
    assert host.site(args={"page-size": 2}) == ("qwen", "qwen3")
    assert host.site(update_pins=True) == host.site() == ("hermes", "qwen3")


def test_another_model_gets_its_own_choice(host):
    host.advises("qwen", "qwen3")
    host.site()
    host.advises("llama3")
    assert host.site(model="org/other") == ("llama3", None)


def test_a_build_that_lacks_the_pinned_parser_chooses_again(host):
    host.advises("qwen")
    host.site()
    host.advises("hermes")
    host.offered = ["hermes"]
    assert host.site() == ("hermes", None)


def test_a_service_that_runs_without_parsers_stays_so_and_is_told(host):
    assert host.site() == (None, None)
    pid = host.engine().pid
    host.advises("qwen")
    assert host.site() == (None, None) and host.engine().pid == pid and not host.command.proposal.changes
    assert "`tool-call-parser: qwen`" in host.told() and REASONING not in host.told()
    assert host.site(update_pins=True) == ("qwen", None)


def test_a_new_host_follows_the_fleet(host):
    other = Host()
    other.advises("hermes")
    other.site()
    pins = other.candidate.parsers.pins
    other.story.end()
    host.advises("qwen")
    assert host.site(pins=pins) == ("hermes", None)


def test_what_the_user_names_stands_and_is_doubted_if_another_fits(host):
    host.advises("qwen", "qwen3")
    assert host.site(args={TOOLS: "mistral", REASONING: None}) == ("mistral", None)
    assert "mistral, fails a round trip through the chat template, and qwen passes" in host.told()
    assert host.site(args={TOOLS: "qwen", REASONING: "auto"}) == ("qwen", "auto")
    assert "auto, fails" in host.told() and "qwen, fails" not in host.told()


def test_taking_out_a_wrong_parser_gives_the_chosen_one(host):
    host.advises("qwen")
    host.site(args={TOOLS: "mistral"})
    assert host.site() == ("qwen", None)


def test_a_service_that_does_not_chat_gets_none(host):
    host.advises("qwen")
    assert host.site(kind="embedding") == (None, None) and not host.told()


@pytest.mark.parametrize(
    ("advice", "said"),
    [
        ({"parsers": {TOOLS: verdict(None, "none reads its calls")}}, "no tool-call-parser, because none reads its"),
        ({"failure": "ImportError: x"}, "could not be chosen"),
    ],
)
def test_the_summary_says_when_none_was_found(host, advice, said):
    host.advice = advice
    assert host.site() == (None, None)
    assert said in " ".join(host.command.reply["report"]["notes"])


def test_the_build_s_verified_command_is_shown_in_keys_that_we_take(host):
    argv = ["--model-path", "org/m", "--tp", "2", "--speculative-algorithm", "EAGLE", "--port", "1"]
    argv += ["--speculative-draft-model-path", "org/d", "--trust-remote-code", "--cuda-graph-bs", "1", "2"]
    commands = [
        {"cards": 1, "argv": [*argv, "--nnodes", "2"], "env": {}},
        {"cards": 2, "argv": argv, "env": {"A": "1"}},
    ]
    facts = host.story.machine.cards.facts(probe=False)
    host.advice = {"parsers": {}, "commands": {facts["gpus"][0]["name"]: commands}}
    host.site()
    heading, *lines = verified_command(host.candidate, facts)
    (service,) = resolve({"sglang_services": [{**CHAT, "gpus": [0, 1], **yaml.safe_load("\n".join(lines))}]})[
        "services"
    ]
    assert "on 2 x" in heading and (service["draft"]["repo"], service["env"]) == ("org/d", {"A": "1"})
    assert service["args"]["trust-remote-code"] is True and service["args"]["cuda-graph-bs"] == [1, 2]
