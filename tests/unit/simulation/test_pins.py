"""Improving the collection restarts nobody. Each test really edits a copy of its locks, patches and recipes."""

import shutil
from dataclasses import dataclass, field

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.operations.pins import overlooked
from ansible_collections.hearth.sglang.plugins.module_utils.model import release
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller
from ansible_collections.hearth.sglang.plugins.module_utils.proof.client.options import Option
from ansible_collections.hearth.sglang.plugins.module_utils.proof.gates import health
from ansible_collections.hearth.sglang.plugins.module_utils.serving.generation.state import load_state
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import binding, matching, render, store
from ansible_collections.hearth.sglang.plugins.module_utils.serving.reports.generations import as_text, restart_notices
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import earlier, engines, recipes
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import Site, resolve

from tests.doubles import wheelhouse
from tests.simulation.inventory import inventory
from tests.simulation.story import Story

RECIPE = "model: org/m\nargs: {page-size: 1}\nfiles: {chat-template: house.jinja}\n"
PATCH = "patches/redact-api-keys.patch"
CHAT = {"name": "chat", "recipe": "house", "gpus": [0], "env": {"TRAIT": ""}}
OTHER = {**CHAT, "name": "other", "gpus": [1]}
FILES = {
    "locks/sglang-0.0.1.txt": "sglang==0.0.1\n",
    PATCH: f"Fits: 0.0.1 0.0.2\n{wheelhouse.patch()}",
    "recipes/house.yml": RECIPE,
    "recipes/house.jinja": "first",
}
IMPROVEMENTS = {
    "another lock": ("locks/sglang-0.0.1.txt", "sglang==0.0.1\norjson==4\n"),
    "another text of a patch": (PATCH, f"Fits: 0.0.1\n{wheelhouse.patch('better')}"),
    "--page-size 64": ("recipes/house.yml", RECIPE.replace("size: 1", "size: 64")),
    "--chat-template": ("recipes/house.jinja", "second"),
    "SGLang 0.0.2": ("default", "0.0.2"),
}


class Host:
    def __init__(self, root, monkeypatch):
        self.root, self.monkeypatch, self.story = root, monkeypatch, Story()
        self.machine = self.story.machine
        self.machine.builds.status = self._status
        self.story.guard.restart()

    def _status(self, layout, name):
        """The simulated builds all claim one version."""
        record = type(self.machine.builds).status(self.machine.builds, layout, name)
        return record and {**record, "version": self.version}

    def ship(self, path, text):
        if path == "default":
            self.monkeypatch.setattr(engines, "DEFAULT_VERSION", text)
        else:
            (self.root / path).parent.mkdir(exist_ok=True)
            (self.root / path).write_text(text)

    def site(self, *services, update_pins=False):
        """Returns the services whose engine is a new process."""
        variables, before = {"sglang_services": list(services or [CHAT])}, self.pids()
        asked = {**inventory([], reinstall=True), "wanted": resolve(variables), "update_pins": update_pins}
        if pinned := overlooked(self.machine, Caller("run", "host"), asked):
            asked["wanted"] = resolve(variables, Site(pinned=earlier.texts_of(pinned)))
        self.notes, self.version = (
            " ".join(asked["wanted"]["supply_notes"]),
            asked["wanted"]["services"][0]["engine"]["version"],
        )
        self.command = self.story.let_run(self.story.begin("site", asked))
        assert self.command.succeeded, self.command.error
        return sorted(name for name, pid in self.pids().items() if before.get(name) != pid)

    def pids(self):
        return {engine.release.service: engine.pid for engine in self.machine.servers.engines()}

    def plan(self):
        proposal = self.command.proposal
        current, releases = proposal.state.generation(proposal.target["parent"]), proposal.snapshot.releases
        return "\n".join(
            [*restart_notices(current, proposal.target, releases), as_text(proposal.target, releases, current)]
        )


@pytest.fixture
def host(tmp_path, monkeypatch):
    inventory([])  # which is cached for other tests too, so it must not see the copy
    shutil.copytree(shipped.ROOT / "locks", tmp_path / "locks")
    monkeypatch.setattr(shipped, "ROOT", tmp_path)
    monkeypatch.setattr(recipes, "SHIPPED", tmp_path / "recipes")
    made = Host(tmp_path, monkeypatch)
    for path, text in {**FILES, "default": "0.0.1"}.items():
        made.ship(path, text)
    assert made.site() == ["chat"]
    yield made
    made.story.end()


@pytest.mark.parametrize("words", IMPROVEMENTS)
def test_an_improvement_waits_until_it_is_asked_for(host, words):
    builds = set(host.machine.builds.present)
    host.ship(*IMPROVEMENTS[words])
    assert host.site() == [] and host.command.reply is None and host.machine.builds.present == builds
    assert "chat stays on what it first used" in host.notes and "hearth_update_pins=true" in host.notes

    assert host.site(update_pins=True) == ["chat"]
    assert words in host.plan().splitlines()[0]
    assert not any(name in host.plan() for name in host.machine.builds.present)
    assert (host.site(), host.notes) == ([], "")

    assert host.story.roll_back().succeeded
    assert host.site() == [] and host.command.reply is None and host.notes


def test_a_first_lock_or_default_patch_for_a_version_restarts_nobody(host):
    named = {**CHAT, "engine": {"version": "0.0.3"}}
    host.site(named)
    host.ship("locks/sglang-0.0.3.txt", "sglang==0.0.3\n")
    host.ship(PATCH, f"Fits: 0.0.3\n{wheelhouse.patch()}")
    assert host.site(named) == [] and "lock of SGLang 0.0.3" in host.notes and "default patches" in host.notes


def test_new_prose_is_no_news(host):
    for path in ("locks/sglang-0.0.1.txt", PATCH, "recipes/house.yml"):
        host.ship(path, f"# More words.\n{FILES[path]}")
    assert (host.site(), host.command.reply, host.notes) == ([], None, "")


def test_the_users_edits_take_effect_over_the_pinned_recipe(host):
    host.ship(*IMPROVEMENTS["--page-size 64"])
    assert host.site({**CHAT, "args": {"context-length": 512}}) == ["chat"]
    assert "--context-length 512" in host.plan() and "--page-size 1\n" in host.plan()


def test_another_recipe_another_version_and_another_service_take_todays(host):
    host.ship(*IMPROVEMENTS["--page-size 64"])
    host.ship("recipes/next.yml", "extends: house\n")
    host.ship(PATCH, f"Fits: 0.0.1 0.0.2\n{wheelhouse.patch('better')}")
    assert host.site(CHAT, OTHER) == ["other"] and host.plan().count("--page-size 64") == 1
    assert host.site({**CHAT, "recipe": "next", "engine": "0.0.2"}, OTHER) == ["chat"]
    assert (host.plan().count("  --page-size 64"), host.notes) == (2, "")


def test_one_services_rollback_leaves_the_others_pins(host):
    host.site(CHAT, OTHER)
    host.ship(*IMPROVEMENTS["--page-size 64"])
    assert host.site(CHAT, OTHER, update_pins=True) == ["chat", "other"]
    assert host.story.roll_back(service="chat").succeeded
    assert host.site(CHAT, OTHER) == [] and "chat stays" in host.notes and "other stays" not in host.notes


@pytest.mark.parametrize("words", ["another lock", "another text of a patch", "--page-size 64"])
def test_a_safety_fix_is_never_pinned_away(host, words):
    path, text = IMPROVEMENTS[words]
    host.ship(path, f"# Safety-fix: 1\n{text}")
    assert host.site() == ["chat"] and "is a safety fix" in host.notes
    assert host.plan().startswith("RESTART: chat") and words in host.plan()
    host.ship(path, f"# Safety-fix: 1\n{FILES[path]}")
    assert host.site() == []


def test_a_safety_patch_reaches_a_service_that_had_none(host):
    host.ship("patches/urgent.patch", f"Fits: 0.0.1\nSafety-fix: 1\n{wheelhouse.patch('safe', 'patched')}")
    host.monkeypatch.setattr(engines, "DEFAULT_PATCHES", (*engines.DEFAULT_PATCHES, "urgent"))
    assert host.site() == ["chat"] and "with redact-api-keys, urgent" in host.plan()


def test_a_new_shield_restarts_on_the_pinned_supplies(host):
    host.ship(*IMPROVEMENTS["--page-size 64"])
    host.monkeypatch.setattr(release, "SHIELD", release.SHIELD + 1)
    assert host.site() == ["chat"]
    assert "safety fixes" in host.plan().splitlines()[0] and "--page-size 1\n" in host.plan()


def test_a_recipe_that_is_no_longer_shipped_stays(host):
    pinned = overlooked(
        host.machine,
        Caller("run", "host"),
        {**inventory([]), "wanted": {"supplied": {"supplied chat default version": ""}}},
    )
    before = resolve({"sglang_services": [CHAT]})["services"]
    shutil.rmtree(host.root / "recipes")
    assert resolve({"sglang_services": [CHAT]}, Site(pinned=pinned["texts"]))["services"] == before


def test_the_state_forgets_a_text_that_no_generation_pins(host):
    host.ship("recipes/house.yml", f"# More words.\n{RECIPE}")
    assert host.site(update_pins=True) == []
    assert RECIPE not in load_state(host.machine).texts.values()


def test_another_way_to_name_releases_restarts_nothing(host):
    host.monkeypatch.setattr(release, "_new_id", lambda each: f"{each.service}-00000000")
    assert host.site() == [] and host.command.reply is None
    for size in (2, 4):  # and two releases never share a name
        assert host.site({**CHAT, "args": {"page-size": size}}) == ["chat"]
    assert len(store.load_releases(host.machine)) == 3


@pytest.mark.parametrize(("value", "restarted"), [([], []), (["new"], ["chat"])])
def test_a_new_field_restarts_only_those_that_use_it(host, value, restarted):
    @dataclass
    class Identity(release.Identity):
        later: list = field(default_factory=list)

    @dataclass
    class StoredRelease(release.StoredRelease, Identity):
        pass

    def of(*arguments, of=release.Identity.of):
        made = of(*arguments)
        made.later = value
        return made

    for module in (release, matching, binding):
        host.monkeypatch.setattr(module, "Identity", Identity)
    for module in (store, render):
        host.monkeypatch.setattr(module, "StoredRelease", StoredRelease)
    host.monkeypatch.setattr(Identity, "of", of)
    assert host.site() == restarted


def test_a_gates_new_option_makes_no_new_generation(host):
    host.monkeypatch.setitem(health.GATE.options, "later", Option("int", "It has no default."))
    assert "later" in resolve({"sglang_services": [CHAT]})["services"][0]["gates"]["health"]
    assert host.site() == [] and host.command.reply is None
