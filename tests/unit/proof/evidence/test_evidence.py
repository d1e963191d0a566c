import json
import re
from xml.etree import ElementTree

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.proof.evidence import api

from tests.unit.proof.evidence.sample import MODEL_OUTPUT, PRIVATE, SECRET, attempt, case, gate


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return api.write(tmp_path_factory.mktemp("evidence"), attempt(), [SECRET, ""])


@pytest.mark.parametrize("name", ["evidence.json", "junit.xml", "report.html"])
def test_nothing_private_is_public(written, name):
    private, text = (written / "record.json").read_text(), (written / "public" / name).read_text()
    assert [word for word in PRIVATE if word not in private] == ["very"]
    assert [word for word in PRIVATE if word in text] == []
    assert "known" in text and "in v1/v2 on [withheld]" in text


def test_the_public_record_needs_no_list_of_secrets():
    assert [word for word in PRIVATE if word in json.dumps(api.public(attempt()), allow_nan=False)] == []


def test_the_public_record_keeps_identities_figures_and_limits():
    (service,) = api.public(attempt())["services"]
    assert service["checkpoint"] == {"repo": "Qwen/Qwen3.8-27B-FP8", "commit": "0" * 40}
    assert service["engine"] == {"version": "0.5.23", "image": "team/sglang@sha256:abc", "patches": ["a.patch"]}
    assert {flag: value for flag, value in service["args"].items() if value != "[withheld]"} == {
        "context-length": 393216,
        "tool-call-parser": "qwen3_coder",
        "limit-mm-data-per-request": {"image": 2},
    }
    figures = {each["gate"]: each["metrics"] for each in service["gates"]}
    assert figures["admission"] == {"limits": {"images": 2, "video": 0}}
    assert figures["speed"]["decode_tok_s"] == 40


@pytest.mark.parametrize("name", ["record.json", "report.html"])
def test_private_files_are_the_owners_and_hold_no_secret(written, name):
    text = (written / name).read_text()
    assert (written / name).stat().st_mode & 0o777 == 0o600
    assert "model-words" in text and "very" not in text


def test_a_short_secret_does_not_garble_the_record(tmp_path):
    api.write(tmp_path, {"id": "1", "outcome": "failed", "error": "bad key 'a'"}, ["a"])
    assert api.latest(tmp_path) == {"id": "1", "outcome": "failed", "error": "bad key '[secret]'"}


def test_junit_counts_only_what_passed_as_passed(written):
    root = ElementTree.parse(written / "public/junit.xml").getroot()
    marked = {(each.get("classname"), each.get("name")): each[0].tag for each in root.iter("testcase") if len(each)}
    assert marked == {
        ("primary.direct.tool_calls", "parallel"): "skipped",
        ("primary.direct.retrieval", "108000-0.5"): "failure",
        ("primary.direct.coding", "fizz"): "skipped",
        ("primary.direct.vision", "vision"): "skipped",
    }
    assert (root.get("tests"), root.get("failures")) == ("18", "1")


@pytest.mark.parametrize("gates", [[], [gate("speed", [case("floor")], "failed")], [gate("json", status="failed")]])
def test_a_failed_attempt_is_never_green(tmp_path, gates):
    folder = api.write(tmp_path, {"id": "1", "outcome": "failed", "services": [{"gates": gates}]})
    root = ElementTree.parse(folder / "public/junit.xml").getroot()
    assert int(root.get("failures")) + int(root.get("errors")) == 1


def test_speed_is_set_against_generations_that_served(tmp_path):
    for earlier in (attempt(1, "committed", 90, "other/model"), attempt(2, "committed", 70), attempt(3, "failed", 11)):
        api.write(tmp_path, earlier)
    api.write(tmp_path, attempt(5, "committed", 22))
    folder = api.write(tmp_path, attempt(4))
    for page in ((folder / "report.html").read_text(), (folder / "public/report.html").read_text()):
        assert "42.9% slower" in page and "another model (was other/model)" in page
        rows = dict(re.findall(r"<tr><t[dh][^>]*>([^<]+)(.*?)</tr>", page))
        assert "42.9% slower" in rows["this attempt"] and "fastest" in rows["generation 2"]
        assert "11.0" not in page and "22.0" not in page


def test_latest_skips_what_is_damaged_and_sees_updates(tmp_path):
    assert api.latest(tmp_path / "missing") is None
    for each in (attempt(1), attempt(2, "pending"), attempt(2, "committed")):
        api.write(tmp_path, each)
    (api.write(tmp_path, attempt(3)) / "record.json").write_text("{")
    (tmp_path / "notes.txt").write_text("")
    found = api.latest(tmp_path)
    assert (found["generation"], found["outcome"]) == (2, "committed")
    assert found["services"][0]["gates"][0]["cases"][0]["got"] == MODEL_OUTPUT


@pytest.mark.parametrize("name", [None, "", "..", "../x", "a/b"])
def test_an_id_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(HearthError):
        api.write(tmp_path / "evidence", {"id": name})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("blank", [lambda keys: {}, dict.fromkeys], ids=["absent", "None"])
def test_any_key_may_be_missing(tmp_path, blank):
    gates = [{**blank(gate("x")), "gate": name, "cases": [blank(case("x"))]} for name in ("speed", "retrieval", None)]
    services = [blank(attempt()["services"][0]), {"gates": gates}]
    sparse = {**blank(attempt()), "id": "1", "services": services}
    assert "Attempt: unfinished" in (api.write(tmp_path, sparse) / "public/report.html").read_text()
    assert api.table(sparse)[0] == "Attempt: unfinished"


def test_the_table():
    lines = api.table(attempt())
    assert lines[:3] == [
        "Promotion of generation 3: failed",
        "service  gate        direct                          routed",
        "primary  health      passed 2/2 (3.2 s)              passed 1/1 (3.2 s)",
    ]
    text = " ".join(lines)
    for words in ("FAILED 8/9", "failed (advisory) 0/1", "not applicable", "with waiver 1/2", "decode 40.0 tok/s"):
        assert words in text
    assert text.isprintable()


def test_the_fleet_page_covers_hosts_with_and_without_evidence():
    page = api.fleet_report(
        [
            {"host": "a", "outcome": "committed", "generation": 2, "attempt": api.public(attempt(2, "committed"))},
            {"host": "b", "outcome": "unreachable", "generation": None, "message": "<i>timed out", "attempt": None},
        ]
    )
    assert "Fleet: 1 committed, 1 unreachable" in page
    assert "a: Promotion of generation 2: committed" in page
    assert "&lt;i&gt;timed out" in page
