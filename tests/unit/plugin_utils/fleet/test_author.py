import subprocess

from ansible_collections.hearth.sglang.plugins.plugin_utils.fleet.author import author


def test_it_names_the_person_and_the_inventorys_commit(tmp_path, monkeypatch):
    def git(*words):
        command = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    monkeypatch.setenv("GITHUB_ACTOR", "ada")
    variables = {"inventory_dir": str(tmp_path)}
    assert author(variables, "")["commit"] == ""
    (tmp_path / "hosts").write_text("one")
    for words in (["init"], ["add", "hosts"], ["commit", "-m", "first"], ["tag", "-a", "v1", "-m", "a tag"]):
        git(*words)
    found = author(variables, " a longer\n context ")
    assert found["who"].startswith("ada@")
    assert (found["commit"], found["reason"]) == (git("rev-parse", "HEAD"), "a longer context")
    (tmp_path / "hosts").write_text("another")
    assert author(variables, "")["commit"] == git("rev-parse", "HEAD") + "-dirty"
