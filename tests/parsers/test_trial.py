"""The choice of parsers, on real SGLang. HEARTH_PYTHON_WITH_SGLANG names its interpreter."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang import parser_trial, programs, questions

from tests.unit.docs import manual

PYTHON = os.environ["HEARTH_PYTHON_WITH_SGLANG"]
JSON_CALL = (
    """<tool_call>\n{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>"""
)
XML_CALL = (
    "<tool_call>\n<function={{ c.function.name }}>\n{% for k, v in c.function.arguments.items() %}"
    "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
)
THOUGHT = "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
CLOSED_WHEN_OFF = "{% if enable_thinking == false %}<think></think>{% endif %}"
ASKS_FOR_JSON = 'Call one so: <tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>'


def template(call="", thought="", opening="", tools="{{ tools | tojson }}"):
    return (
        f"{{% if tools %}}<|system|>{tools}<|end|>{{% endif %}}{{% for m in messages %}}<|{{{{ m.role }}}}|>{thought}"
        f"{{{{ m.content }}}}{{% for c in m.tool_calls or [] %}}{call}{{% endfor %}}<|end|>{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|assistant|>{opening}{{% endif %}}"
    )


# Name -> the template, its tool-call parser, and its reasoning parser.
CASES = {
    "no-template": ("", None, None),
    "no-tools": (template(tools=""), None, None),
    "json-calls": (template(JSON_CALL), "qwen", None),
    "xml-calls": (template(XML_CALL), "qwen3_coder", None),
    "unknown-calls": (
        template("<<{{ c.function.name }} with {{ c.function.arguments.values() | join }}>>"),
        None,
        None,
    ),
    "format-in-the-prompt": (template(tools="{{ tools | tojson }}" + ASKS_FOR_JSON), "hermes", None),
    "always-thinks": (template(JSON_CALL, opening="<think>"), "qwen", "deepseek-r1"),
    # SGLang's own guess for these two takes every answer for reasoning. deepseek-v3 waits for the opening marker.
    "may-never-think": (template(JSON_CALL, THOUGHT), "qwen", "deepseek-v3"),
    "can-stop-thinking": (template(JSON_CALL, THOUGHT, CLOSED_WHEN_OFF), "qwen", "deepseek-v3"),
    "unknown-thoughts": (template(JSON_CALL, THOUGHT.replace("think>", "ponder>")), "qwen", None),
}


def output_of(*words, given=None):
    done = subprocess.run([PYTHON, "-B", *words], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    for name, (text, _tools, _reasoning) in CASES.items():
        (folder / f"{name}.jinja").write_text(text)
    output = output_of(Path(__file__).with_name("ask.py"), parser_trial.__file__, *folder.iterdir())
    return json.loads(output.splitlines()[-1])


@pytest.mark.parametrize("name", CASES)
def test_the_parsers_follow_from_the_template(verdicts, name):
    assert [verdicts[name][flag]["chosen"] for flag in ("tool-call-parser", "reasoning-parser")] == [*CASES[name][1:]]


def test_the_manual_shows_a_real_choice(verdicts):
    verdict = verdicts["json-calls"]["tool-call-parser"]
    assert f"is {verdict['chosen']}, because {verdict['why']}." in manual.sample("docs/guides/serve.md")


def test_a_parser_that_would_swallow_answers_does_not_fit(verdicts):
    for name in ("may-never-think", "can-stop-thinking"):
        verdict = verdicts[name]["reasoning-parser"]
        assert verdict["guess"] == "deepseek-r1" and "deepseek-r1" not in verdict["fitting"]


def test_only_a_model_that_thinks_is_said_to_lack_a_reasoning_parser(verdicts):
    assert verdicts["unknown-thoughts"]["reasoning-parser"]["why"]
    assert not verdicts["json-calls"]["reasoning-parser"]["why"]


def test_a_real_checkpoint_s_small_files_are_enough(tmp_path):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        urllib.request.urlretrieve(
            f"https://huggingface.co/HuggingFaceTB/SmolLM3-3B/resolve/main/{name}", tmp_path / name
        )
    question = programs.trial_question({"model-path": str(tmp_path)}, "HuggingFaceTB/SmolLM3-3B", [])
    advice = json.loads(
        questions.answer_in(output_of("-c", programs.source_of(parser_trial), given=json.dumps(question)))
    )
    # Its thoughts speak of <tool_call>, at which deepseek-v3 would end them, and a streamed call was then lost.
    assert [verdict["chosen"] for verdict in advice["parsers"].values()] == ["hermes", "deepseek-v4"]
