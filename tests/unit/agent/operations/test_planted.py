"""Nothing of the user's is deleted, whatever it is called and wherever it lies."""

import os
import re
import shutil
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.agent.machine import roots, setup
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api as builds
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import store
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.agent.filled import BUILDS, LIVE, MARK, OLD, Host, inventory, isolate, write

# Among them are names like those of a release, a build, a checkpoint's manifest and a piece of evidence.
FOLDERS = ("", "mine", "app-v1", "app-20260101", "0123456789ab", "12.8", "c" * 40, "20260101-run")
FILES = ("notes.txt", "release.json", "config.yaml", "build.json", "poetry.lock", "c" * 40 + ".json", "record.json")
PLAYBOOKS = ("site", "trim", "prune", "uninstall")
# Only an owner tells an engine's files from others here, and these tests have one account. The last two are uv's own.
UNKNOWABLE = re.compile(r"/run\b|/jit/\w+/triton|/uv/cache/archive-v0")


def everything(top):
    return [Path(folder, name) for folder, folders, names in os.walk(top) for name in (*folders, *names)]


def is_kept(host, path, content):
    """Only what was put into a build's environment may move, since the engine would run it."""
    copies = [path, *(everything(host.layout.edited) if "/env/" in str(path) else ())]
    return any(each.is_file() and each.read_text() == content for each in copies)


@pytest.fixture(scope="module", params=["three roots", "one root"])
def filled(request, tmp_path_factory):
    top, original = tmp_path_factory.mktemp("host"), tmp_path_factory.mktemp("original") / "host"
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, top)
        host = Host(top, one_root=request.param == "one root").fill()
        shutil.copytree(top, original, symlinks=True)

        def anew():
            shutil.rmtree(top)
            shutil.copytree(original, top, symlinks=True)
            return host

        yield anew


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_whatever_is_planted_around_and_under_our_folders_is_still_there_after_every_playbook(filled, data):
    host, planted = filled(), {}
    places = sorted(path for path in everything(host.top) if path.is_dir() and not path.is_symlink())
    places = [path for path in places if not UNKNOWABLE.search(str(path))]
    kinds = st.tuples(st.sampled_from(FOLDERS), st.sampled_from(FILES), st.booleans())
    for number, (folder, name, is_link) in enumerate(data.draw(st.lists(kinds, min_size=1, max_size=3))):
        for place in data.draw(st.just(places) | st.lists(st.sampled_from(places), max_size=8)):
            path = place / folder / name
            if not os.path.lexists(path):
                planted[path] = f'{{"mine": {len(planted)}}}'
                target = write(host.top / f"elsewhere/{number}-{len(planted)}" if is_link else path, planted[path])
                if is_link:
                    path.parent.mkdir(exist_ok=True)
                    path.symlink_to(target)
    for playbook in [*data.draw(st.lists(st.sampled_from(PLAYBOOKS[:-1]), max_size=3)), "uninstall", "uninstall"]:
        getattr(host, playbook)()
        assert [path for path, content in planted.items() if not is_kept(host, path, content)] == [], playbook
    theirs = {above for path in planted for above in (path, *path.parents)}
    left = [path for path in everything(host.top) if path not in theirs and not path.is_dir()]
    assert [path for path in left if not re.search(r"/(edited|elsewhere)/|/\.hearth-", str(path))] == []
    assert setup.problems(host.machine.config) == []


def test_with_nothing_planted_prune_frees_the_old_and_uninstalling_leaves_nothing(host):
    assert [line.split()[1] for line in host.prune()] == ["release", "build", "checkpoint", "cache", "cache"]
    assert [path for path in everything(host.top) if OLD in path.name or BUILDS[OLD] in path.name] == [
        host.models[OLD].parent  # its pins
    ]
    assert host.prune() == ["Nothing to remove."]
    assert host.uninstall() == [] and everything(host.layout.state) == []


@pytest.mark.parametrize("playbook", ["prune", "uninstall"])
def test_an_edit_that_no_run_has_seen_is_kept(host, playbook):
    edited = [host.layout.builds / BUILDS[OLD] / "env" / MARK, host.layout.units / f"sglang-{OLD}.service"]
    edited += [host.layout.releases / OLD / "parts/chat-template.jinja", host.models[OLD] / "config.json"]
    edited += [host.layout.units / "hearth-guard.service", host.layout.opt / "cuda/13.0/bin/nvcc"]
    edited += [host.layout.opt / "agent/current/hearth/guard/main.py"]
    for path in edited:
        write(path, f"my only copy of {path.name}")
        os.utime(path, (2**32, 2**32))
    getattr(host, playbook)()
    found = {path.read_bytes() for path in everything(host.top) if path.is_file()}
    assert [path for path in edited if f"my only copy of {path.name}".encode() not in found] == []
    assert not (host.layout.builds / BUILDS[OLD]).exists() and not (host.layout.releases / OLD).exists()


def test_uninstalling_names_what_is_left_and_the_host_can_be_set_up_again(host):
    write(host.layout.builds / BUILDS[LIVE] / "notes.txt")
    write(host.layout.units / "hearth-guard.service", "edited")
    assert host.uninstall() == [host.layout.builds, host.layout.edited]
    host.set_up()


def test_a_build_that_is_made_anew_keeps_what_lies_beside_it(host):
    notes = write(host.layout.builds / BUILDS[LIVE] / "notes.txt", "mine")
    with pytest.raises(KeyError), store.fresh_folder(notes.parent):
        raise KeyError
    assert notes.exists() and (notes.parent / "env" / MARK).exists()
    host.build(BUILDS[LIVE])
    assert notes.read_text() == "mine" and not store.replaced_folder(notes.parent).exists()


def linked_files(host, mine):
    for path in host.models[OLD].iterdir():
        (mine / path.name).symlink_to(path)
    return {"model": mine}


def linked_folder(host, mine):
    (mine / "deep").mkdir()
    (mine / "deep/encoder").symlink_to(os.path.relpath(host.models[OLD], mine / "deep"))
    (mine / "loop").symlink_to("loop")
    return {"model": mine}


def chain_through_the_store(host, mine):
    (host.models[OLD] / "hop").symlink_to(write(host.top / "template"))
    (mine / "first").symlink_to(host.models[OLD] / "hop")
    return {"model": mine}


def flag(host, mine):
    (mine / "a b").symlink_to(host.models[OLD])
    return {"args": {"lora-paths": [f"sql={mine}/a b"]}}


def flag_in_json(host, _mine):
    return {"args": {"json-model-override-args": {"encoder": {"path": str(host.models[OLD])}}}}


def variable(host, _mine):
    return {"env": {"PYTHONPATH": f"/nowhere:{host.models[OLD]}/code:/neither"}}


@pytest.mark.parametrize("way", [linked_files, linked_folder, chain_through_the_store, flag, flag_in_json, variable])
def test_prune_spares_the_weights_that_a_kept_release_reaches(host, way):
    (host.top / "mine").mkdir()
    host.store_release(LIVE, **way(host, host.top / "mine"))
    assert f"Removed release {OLD}" in host.prune()
    assert (host.models[OLD] / "config.json").exists() and not (host.layout.builds / BUILDS[OLD]).exists()


def test_prune_spares_another_release_whose_file_is_named_but_not_all_that_a_root_holds(host):
    host.store_release(LIVE, args={"chat-template": f"{host.layout.releases / OLD}/parts/chat-template.jinja"})
    assert host.prune() == ["Nothing to remove."]
    host.store_release(LIVE, env={"HOME": str(host.layout.state), "URL": "http://example.org/"})
    assert len(host.prune()) == 5


@pytest.mark.parametrize("role", ["branch", "commit", "draft", "adapter", "folder"])
def test_prune_spares_the_weights_that_the_inventory_names(host, role):
    (host.top / "mine").symlink_to(host.models[OLD])
    keys = {
        "branch": {"model": f"org/{OLD}"},
        "commit": {"model": f"org/{OLD}@{host.models[OLD].name}"},
        "draft": {"draft": f"org/{OLD}", "args": {"speculative-algorithm": "EAGLE"}},
        "adapter": {"adapters": {"sql": f"org/{OLD}"}},
        "folder": {"model": str(host.top / "mine")},
    }[role]
    assert f"Removed release {OLD}" in host.prune({"name": "next", "gpus": [0], "model": "org/never-fetched", **keys})
    assert (host.models[OLD] / "config.json").exists()


@pytest.mark.parametrize("engine", [{"version": "0.5.23"}, {"git": "/src", "ref": "main"}])
def test_prune_spares_the_build_that_the_inventory_names(host, engine):
    service = {"name": "next", "gpus": [0], "model": "org/model", "engine": engine}
    name = builds.name_of(
        host.layout, builds.pin(inventory(service)["wanted"]["services"][0]["engine"], host.layout, {})
    )
    host.build(name)
    host.prune(service)
    assert {each["id"] for each in builds.stored(host.layout)} == {name, BUILDS[LIVE]}


TAKEN = [
    "releases/app-v1/notes",
    "state.json",
    "reserve",
    "router/nginx.conf",
    "uv/cache/CACHEDIR.TAG",
    "agent/x",
    "kv",
]


@pytest.mark.parametrize("name", TAKEN)
def test_a_root_whose_names_are_in_use_is_refused_and_left_as_it_is(bare, name):
    write(bare.layout.state / name, '{"format": 1}')
    before = everything(bare.top)
    with pytest.raises(HearthError, match=f"in use: {bare.layout.state / name.partition('/')[0]}\\."):
        bare.set_up()
    bare.uninstall()
    assert everything(bare.top) == before


def test_a_root_that_holds_other_things_is_taken_and_keeps_its_mode(bare):
    for name in ("photos/a.jpg", "checkpoints/run-1/model.bin", "kv/store/data.db"):
        write(bare.layout.state / name)
    bare.layout.state.chmod(0o2775)
    bare.fill()
    assert bare.layout.state.stat().st_mode & 0o7777 == 0o2775


def test_a_host_with_no_marks_is_known_by_its_settings_or_its_guard(host):
    for root in ("opt", "state"):
        roots.mark(host.layout, root).unlink()
    assert roots.problems(host.layout) == []
    shutil.rmtree(host.top / "etc/hearth")
    assert roots.problems(host.layout) == []
    (host.layout.units / "hearth-guard.service").unlink()
    taken = {path.name for root in ("opt", "state") for path in roots.collisions(host.layout, root)}
    assert taken == {"agent", "releases", "copies", "turns", "reserve", "state.json"}  # which no role makes alone
