import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import write_record
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.base.system.secrets import without_login
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, identity, web

from tests.doubles import wheelhouse

DIGEST = "sha256:" + "5" * 64
PATCHES = [{"name": "a", "content": wheelhouse.patch("a")}, {"name": "b", "content": wheelhouse.patch("b", "a")}]
SPEC = {"version": "0.5.23", "lock": "a==1\nb==2\n", "packages": ["c", "d"], "patches": PATCHES}
PATCHED = {"version": "0.0.1", "patches": [{"name": "x", "content": wheelhouse.patch()}]}


def test_a_build_is_found_by_its_content_whatever_new_ones_are_called(tmp_path, monkeypatch):
    layout = Layout(opt=tmp_path)
    for name in ("85983eb212c8", "c023181e3f98"):  # as versions before 0.3 named them, which recorded no spec
        write_record(layout.builds / name / "build.json", {"id": name})
    write_record(layout.builds / "0123456789ab/build.json", {"spec": SPEC})
    monkeypatch.setattr(identity, "build_id", lambda _spec: "f" * 12)
    wanted = [{"version": "0.0.1"}, PATCHED, {**SPEC, "lock": "b==2\na==1"}, {**SPEC, "lock": "a==2"}]
    assert [api.name_of(layout, spec) for spec in wanted] == ["85983eb212c8", "c023181e3f98", "0123456789ab", "f" * 12]


def test_what_changes_nothing_installed_keeps_the_id():
    reworded = [{"name": "other", "content": "A better reason.\n" + patch["content"]} for patch in PATCHES]
    same = {**SPEC, "lock": "# why\r\nb==2  # too\r\na==1", "packages": ["d", "c"], "patches": reworded}
    assert identity.build_id({**same, "kernels": "prebuilt", "python": ""}) == identity.build_id(SPEC)
    assert identity.build_id({"image": f"lmsysorg/sglang:v1@{DIGEST}", "runtime": "podman"}) == identity.build_id(
        {"image": f"docker.io/lmsysorg/sglang@{DIGEST}"}
    )


@pytest.mark.parametrize(
    "change",
    [{"version": "0.5.11"}, {"lock": "a==1"}, {"packages": ["c"]}, {"patches": PATCHES[::-1]}, {"python": "3.12"}],
)
def test_every_input_changes_the_id(change):
    assert identity.build_id({**SPEC, **change}) != identity.build_id(SPEC)


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ({}, "exactly one"),
        ({"version": "1", "image": "x"}, "exactly one"),
        ({"version": ">=0.5"}, "an exact version"),
        ({"version": "1", "kernels": "compiled"}, "no use for kernels"),
        ({"version": "1", "python": 3.1}, "in quotes"),
        ({"version": "1", "packages": ["--pre"]}, "not a requirement"),
        ({"git": "--help"}, "a repository's URL"),
        ({"git": "/src", "ref": "main"}, "not resolved yet"),
        ({"image": "x@sha256:12"}, "name@sha256"),
    ],
)
def test_bad_specs_are_refused(spec, says):
    with pytest.raises(HearthError, match=says):
        identity.build_id(spec)


@pytest.mark.parametrize("name", ["", "..", "../state", "/"])
def test_only_a_build_can_be_removed(tmp_path, name):
    with pytest.raises(HearthError, match="not the id of a build"):
        api.remove(Layout(opt=tmp_path), name)


def test_credentials_are_found_and_scrubbed():
    settings = {"index_url": "https://me:pw@index/simple", "environment": {"UV_INDEX_A_PASSWORD": "pw2", "JOBS": 1}}
    assert web.secrets(settings) == {"me:pw", "pw2"}
    assert without_login("at https://me:p@ss@index/a@b failed") == "at https://index/a@b failed"
