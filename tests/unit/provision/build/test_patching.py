import difflib
import os
import subprocess

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import patching

TEXT = "".join(f"line {number}\n" for number in range(1, 41))
EDITED = TEXT.replace("line 5\n", "five\n").replace("line 30\n", "line 30\nthirty\n")


def diff(before, after, path="python/sglang/a.py", context=3):
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), f"a/{path}", f"b/{path}", n=context)
    return "".join(lines)


@pytest.fixture
def target(tmp_path):
    path = tmp_path / "sglang" / "a.py"
    path.parent.mkdir()
    path.write_text(TEXT)
    return path


def apply(target, *texts):
    patches = [{"name": f"p{number}", "content": text} for number, text in enumerate(texts, 1)]
    return [state["state"] for state in patching.apply(patches, target.parents[1], installed=True)]


@pytest.mark.parametrize(
    "written",
    [
        diff(TEXT, EDITED),
        diff(TEXT, EDITED, "sglang/a.py"),
        diff(TEXT, EDITED, context=0),
        "\ufeff" + diff(TEXT, EDITED).replace("\n", "\r\n"),
        "Subject: why\n---\n a.py | 3 ++-\n\n" + diff(TEXT, EDITED) + "-- \n2.39.5\n",
        diff(TEXT, EDITED) + diff("a\n", "b\n", "test/test_a.py"),
    ],
)
def test_patches_as_people_make_them(target, written):
    assert apply(target, written) == ["applied"]
    assert target.read_text() == EDITED


def test_hunks_are_found_after_upstream_moved_them(target):
    target.write_text("new\n" * 17 + TEXT)
    apply(target, diff(TEXT, EDITED))
    assert target.read_text() == "new\n" * 17 + EDITED


@pytest.mark.parametrize("after", [EDITED, TEXT + "last\n", "first\n" + TEXT, TEXT.replace("line 40\n", "")])
def test_a_patch_that_upstream_has_is_recognised_and_not_applied_twice(target, after):
    assert apply(target, diff(TEXT, after), diff(TEXT, after)) == ["applied", "upstream"]
    assert target.read_text() == after


def test_patches_build_on_one_another(target):
    assert apply(target, diff(TEXT, EDITED), diff(EDITED, EDITED.replace("five", "5"))) == ["applied", "applied"]
    assert "\n5\n" in target.read_text()


def test_a_misfit_names_patch_file_and_lines_and_writes_nothing(target):
    other = TEXT.replace("line 29", "other")
    with pytest.raises(HearthError, match=r"(?s)Patch p1 .*\nother\n.*sglang/a.py:28.*Update the patch"):
        apply(target, diff(other, EDITED.replace("line 29", "other")))
    assert target.read_text() == TEXT


def test_a_half_applied_patch_is_a_misfit(target):
    target.write_text(TEXT.replace("line 5\n", "five\n"))
    with pytest.raises(HearthError, match=r"sglang/a\.py:2"):
        apply(target, diff(TEXT, EDITED))


def test_a_hard_linked_file_is_replaced_and_keeps_its_mode(target, tmp_path):
    target.chmod(0o755)
    os.link(target, tmp_path / "cached")
    apply(target, diff(TEXT, EDITED))
    assert (tmp_path / "cached").read_text() == TEXT
    assert target.stat().st_mode & 0o777 == 0o755


def test_a_patch_cannot_write_through_a_link(target, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "a.py").write_text(TEXT)
    (target.parent / "folder").symlink_to(outside)
    (target.parent / "file.py").symlink_to(outside / "a.py")
    for path in ("sglang/folder/a.py", "sglang/file.py"):
        with pytest.raises(HearthError, match="does not fit"):
            apply(target, diff(TEXT, EDITED, path))
    assert (outside / "a.py").read_text() == TEXT


def test_a_repository_around_the_build_changes_nothing(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    target = tmp_path / "builds/sglang/with space.py"
    target.parent.mkdir(parents=True)
    target.write_text(TEXT)
    assert apply(target, diff(TEXT, EDITED, "sglang/with space.py")) == ["applied"]
    assert target.read_text() == EDITED


def test_a_series_that_changes_a_file_twice_is_recognised(target):
    series = diff(TEXT, EDITED) + diff(EDITED, EDITED.replace("five", "5"))
    assert apply(target, series, series) == ["applied", "upstream"]


def test_files_are_created_and_deleted(target):
    empty = "diff --git a/sglang/n/__init__.py b/sglang/n/__init__.py\nnew file mode 100644\nindex 0000000..e69de29\n"
    new = "--- /dev/null\n+++ b/sglang/n/b.py\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n"
    patch = empty + new + diff(TEXT, "").replace("b/python/sglang/a.py", "/dev/null")
    assert apply(target, patch, patch) == ["applied", "upstream"]
    assert {path.name: path.read_text() for path in target.parent.rglob("*.py")} == {"__init__.py": "", "b.py": "x"}


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("<html>Not found</html>", "not a unified diff"),
        (diff(TEXT, EDITED, "../a.py"), "outside SGLang"),
        (diff(TEXT, EDITED, "sgl-kernel/a.cu"), "Build the engine from git"),
        (diff(TEXT, EDITED, "docs/a.md"), "only tests or documents"),
        (diff(TEXT, EDITED, "sglang/gone.py"), "sglang/gone.py: No such file"),
        (diff(TEXT, EDITED).replace("+five\n", "+five\n+more\n"), "is damaged: hunk 1"),
        (diff(TEXT, TEXT + "x\n") + "+uncounted\n", "is damaged"),
        ("diff --git a/x b/y\nrename from x\nrename to y\n", "--no-renames"),
    ],
)
def test_bad_patches_are_refused(target, written, says):
    with pytest.raises(HearthError, match=says):
        apply(target, written)
    assert target.read_text() == TEXT
