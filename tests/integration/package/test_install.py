"""What a stranger gets from `ansible-galaxy collection install`, used from an empty folder."""

import json
import os
import subprocess
import sys

import pytest

from tools import checkout, sanity

SHIPPED = ("plugins", "roles", "playbooks", "recipes", "patches", "locks", "meta", "docs", "monitoring")
IMPORTER = "galaxy-importer==0.4.44"  # it needs an older attrs than the other tools, and so its own environment


def run(*argv, cwd, collections=None):
    """Run with no trace of the checkout: not its ansible.cfg, nor its folders on any path."""
    env = {name: value for name, value in checkout.environment().items() if not name.startswith("ANSIBLE_")}
    del env["PYTHONPATH"]
    env["ANSIBLE_COLLECTIONS_PATH"] = str(collections or cwd)
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def files(root, folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    return {str(p.relative_to(root)): p.read_bytes() for p in paths if p.is_file() and p.suffix != ".pyc"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository, after a `make demo` has left its private files there."""
    folder = tmp_path_factory.mktemp("source")
    checkout.copy_to(folder)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "All", cwd=folder)
    for private in (".demo/id", "inventories/demo/host_vars/demo-host.yml", "evidence/run.json", ".venv/pyvenv.cfg"):
        (folder / private).parent.mkdir(parents=True, exist_ok=True)
        (folder / private).touch()
    return folder


@pytest.fixture(scope="module")
def from_archive(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    run("ansible-galaxy", "collection", "build", source, cwd=folder)
    (archive,) = folder.glob("hearth-sglang-*.tar.gz")
    run("ansible-galaxy", "collection", "install", "--offline", archive, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("git")
    run("ansible-galaxy", "collection", "install", "--offline", f"git+file://{source}", cwd=folder)
    return folder


@pytest.fixture(params=["from_archive", "from_git"])
def collections(request):
    return request.getfixturevalue(request.param)


def test_everything_that_runs_is_installed_byte_for_byte_and_nothing_private(source, collections):
    installed = collections / "ansible_collections/hearth/sglang"
    assert [folder for folder in SHIPPED if not (installed / folder).is_dir()] == []
    assert files(installed, SHIPPED) == files(source, SHIPPED)
    unwanted = {"collections", "tests", "tools", "molecule", "evidence", "ansible.cfg", ".demo", ".venv", ".git"}
    assert unwanted & set(os.listdir(installed)) == set()
    assert not (installed / "inventories/demo").exists()


def test_galaxy_s_importer_accepts_the_archive(source, from_archive, tmp_path, monkeypatch):
    monkeypatch.setenv("GALAXY_IMPORTER_RUN_ANSIBLE_LINT", "false")  # it only warns, and `make check` runs it
    (archive,) = from_archive.glob("hearth-sglang-*.tar.gz")
    own_environment = [*sanity.UV, "tool", "run", "--python", sys.executable, "--from", IMPORTER]
    same_ansible = ["--with", f"ansible-core=={sanity.CORES['oldest'].version}"]
    done = run(*own_environment, *same_ansible, "python", "-m", "galaxy_importer.main", archive, cwd=tmp_path)
    assert [line for line in done.stdout.splitlines() if line.startswith(("ERROR", "WARNING"))] == []
    contents = json.loads((tmp_path / "importer_result.json").read_text())["contents"]
    described = {each["name"] for each in contents if each["description"]}
    assert described >= {path.stem for path in [*source.glob("roles/*"), *source.glob("plugins/modules/*.py")]}


def test_a_shipped_recipe_resolves_with_only_an_inventory(collections, tmp_path):
    services = [{"name": "demo", "recipe": "smollm2-cpu"}]
    inventory = {"gpu": {"hosts": {"unreached.invalid": None}, "vars": {"sglang_services": services}}}
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    done = run("ansible-playbook", "hearth.sglang.validate", "-i", "hosts.json", cwd=tmp_path, collections=collections)
    assert "SmolLM2-360M-Instruct" in done.stdout


def test_every_playbook_loads_by_its_collection_name(source, from_archive, tmp_path):
    names = sorted(path.stem for path in source.glob("playbooks/*.yml"))
    assert {"site", "rollback", "validate"} <= set(names)
    playbooks = [f"hearth.sglang.{name}" for name in names]
    run("ansible-playbook", "--syntax-check", *playbooks, cwd=tmp_path, collections=from_archive)


def test_ansible_doc_shows_every_module(source, from_archive):
    names = [f"hearth.sglang.{path.stem}" for path in source.glob("plugins/modules/[!_]*.py")]
    docs = json.loads(run("ansible-doc", "--json", *names, cwd=from_archive).stdout)
    assert "hearth.sglang.checkpoint" in docs
    assert sorted(docs) == sorted(names)
    assert [name for name, doc in docs.items() if not (doc["doc"]["description"] and doc["examples"])] == []
    for doc in docs.values():
        is_internal = "It is internal" in " ".join(doc["doc"]["description"])
        assert doc["doc"]["short_description"].startswith("Internal.") == is_internal
    assert "WARNING" not in run("ansible-doc", *names, cwd=from_archive).stderr  # as text, markup and all


def test_ansible_doc_shows_every_role(source, from_archive):
    names = [f"hearth.sglang.{path.name}" for path in source.glob("roles/[!_]*")]
    docs = json.loads(run("ansible-doc", "--type=role", "--json", *names, cwd=from_archive).stdout)
    assert sorted(name for name, doc in docs.items() if "main" in doc["entry_points"]) == sorted(names)
    shown = run("ansible-doc", "--type=role", "hearth.sglang.sglang_service", cwd=from_archive)
    assert "gpu_share" in shown.stdout and "without_patches" in shown.stdout and "WARNING" not in shown.stderr
