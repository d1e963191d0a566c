"""The program that asks a build, run on the stand-in package. tests/real puts the same questions to real SGLang."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.files import write_atomic, write_record
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import asking, store
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import programs, questions
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

from tests.doubles import wheelhouse

CLASH = ["--disable-cuda-graph-padding", "--enable-torch-compile"]


@pytest.fixture
def site(tmp_path):
    for name, content in {**wheelhouse.package(), "config.json": b"{}"}.items():
        if "/double/" not in name:
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_bytes(content)
    return tmp_path


def ask(site, question, words=(), **env):
    program = [sys.executable, "-BS", "-c", programs.source_of(questions), question]
    argv = json.dumps(["--model-path", str(site), *words])
    return subprocess.run(program, input=argv, cwd=site, env=env, capture_output=True, text=True, check=True).stdout


def test_the_stand_in_describes_itself_as_the_real_build_did(site):
    assert programs.description_in(ask(site, "describe"))["flags"] == shipped.description("0.5.23")["flags"]


@pytest.mark.parametrize(
    ("words", "env", "answer"),
    [
        ([], {}, "passed"),
        (["--dtype", "wide"], {}, "refused argument --dtype: invalid choice"),
        (CLASH, {}, "refused --disable-cuda-graph-padding is incompatible"),
        ([], {"SGLANG_DOUBLE_REMOVED": "0"}, "refused Environment variable SGLANG_DOUBLE_REMOVED was removed; pass"),
        ([], {"DOUBLE_CHECKS": "crash"}, "unasked ImportError"),
        (["--model-path", "/nowhere"], {}, "unasked FileNotFoundError"),
    ],
)
def test_only_an_objection_by_sglang_is_a_refusal(site, words, env, answer):
    assert questions.answer_in(ask(site, "check", words, **env)).startswith(answer)


def test_an_error_of_another_library_is_no_refusal(site):
    (site / "config.json").write_text("{")
    assert questions.answer_in(ask(site, "check")).startswith("unasked JSONDecodeError")


def test_the_cards_are_read_in_another_process_and_cannot_be_used():
    read = []

    def properties(index):
        read.append(index)
        return SimpleNamespace(major=9 + index)

    cuda = SimpleNamespace(get_device_properties=properties, device_count=lambda: 2)
    questions.keep_off_the_cards(cuda)
    assert [cuda.get_device_properties(device).major for device in (None, "cuda", 1, "cuda:1")] == [9, 9, 10, 10]
    assert read == []
    with pytest.raises(BaseException, match="would have taken memory"):
        cuda._lazy_init()


def test_an_earlier_build_is_asked_until_it_answers_and_then_never_again(site):
    layout, name, python = Layout(opt=site / "opt"), "0" * 12, site / "python"
    record = {"id": name, "kind": "wheel", "path": str(layout.builds / name), "python": str(python), "flags": {"a": {}}}
    write_record(layout.builds / name / store.RECORD, record)

    def asked(script):
        write_atomic(python, f"#!/bin/sh\n{script}\n", 0o755)
        return asking.ask(layout, name, {}), store.finished(layout, name)

    changed, now = asked("echo 'No space left' >&2; exit 1")
    assert (changed, now["description"], now["flags"]) == (True, {"failure": "No space left"}, {"a": {}})
    changed, now = asked(f'PYTHONPATH={site} exec {sys.executable} -S "$@"')
    assert changed and "tp-size" in now["description"]["flags"] and "flags" not in now
    assert asked("exit 1") == (False, now)
