"""Models in folders of the user's, whose files can be alike in all but their content."""

import errno
import os
from dataclasses import replace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.model.protocol import Caller, LayDown
from ansible_collections.hearth.sglang.plugins.module_utils.provision.checkpoint import api as checkpoints
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.lay_down import lay_down
from ansible_collections.hearth.sglang.plugins.module_utils.serving.opening.proposal import Proposal
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release import folders
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.render import kv_key
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.store import load_releases

from tests.doubles.hub import make_model
from tests.unit.agent.samples import inventory
from tests.unit.serving.opening.test_lay_down import FACTS, machine

__all__ = ["machine"]


@pytest.fixture
def twins(machine, tmp_path, monkeypatch):
    machine.checkpoints = checkpoints
    monkeypatch.setattr(checkpoints, "unreadable", lambda _path: None)
    made = [make_model(tmp_path / name, seed=seed) for seed, name in enumerate("ab")]
    for path in (path for folder in made for path in folder.rglob("*")):
        os.utime(path, (1, 1))
    assert len({checkpoints.status({"path": str(folder)}, tmp_path)["identity"] for folder in made}) == 1
    return made


def stored(machine, folder):
    asked = inventory({"name": "chat", "model": str(folder), "gpus": [0]})
    lay_down(machine, Caller("run", "host", False), LayDown(asked))
    return load_releases(machine)[Proposal(machine, "run", asked, FACTS, None).binding.candidates[0].identity.id]


def test_another_folder_is_another_release_with_its_own_disk_cache(machine, twins):
    first, second, again = (stored(machine, folder) for folder in (*twins, twins[0]))
    assert second.checkpoints["model"]["path"] == str(twins[1]) and kv_key(first) != kv_key(second)
    assert again.id == first.id


def test_so_is_a_link_that_leads_elsewhere(machine, twins, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(twins[0])
    first = stored(machine, link)
    assert not folders.edited_folders(machine, first)
    link.unlink()
    link.symlink_to(twins[1])
    assert stored(machine, link).id != first.id and folders.edited_folders(machine, first)


def test_a_release_of_version_0_1_keeps_its_id_until_its_folder_is_another(machine, twins, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(folders, "_with_place", lambda _machine, found: found["identity"])
        earlier.setattr(machine, "config", replace(machine.config, format=1))
        lay_down(
            machine, Caller("run", "host"), LayDown(inventory({"name": "chat", "model": str(twins[0]), "gpus": [0]}))
        )
    (old,) = load_releases(machine).values()
    assert stored(machine, twins[0]).id == old.id != stored(machine, twins[1]).id
    assert not folders.edited_folders(machine, old)


def test_a_folder_that_root_cannot_read_is_left_to_the_engine(machine, twins, monkeypatch):
    def refuse(_folder):
        raise PermissionError(errno.EACCES, "Permission denied")

    release = stored(machine, twins[0])
    monkeypatch.setattr(checkpoints.folder, "scan", refuse)
    assert folders.edited_folders(machine, release) == []
