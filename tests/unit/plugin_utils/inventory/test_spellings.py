"""Every way of writing a value gives the value that the writer meant."""

import pytest

COMMIT = "017b9c7af6b5689d5dd426a76e0bc077eb5ca20a"
UUID = "GPU-0a1b2c3d-0000-1111-2222-333344445555"


@pytest.mark.parametrize(
    ("flag", "meant", "spellings"),
    [
        (
            "tp-size",
            2,
            [
                *("{tp-size: 2}", "{tp_size: 2}", "{--tp-size: '2'}", "{tp: 2}", "{TP_SIZE: 2.0}"),
                *("{tensor-parallel-size: 2}", "--tp 2", "--tp-size=2", "[--tp-size, 2]", "['--tp-size 2']"),
            ],
        ),
        ("mem-fraction-static", 0.85, [f"{{mem-fraction-static: {x}}}" for x in ("0.85", "'0.85'", "0.850", ".85")]),
        ("context-length", 262144, [f"{{context-length: {x}}}" for x in ("'262144'", "262_144", "256Ki", "262.144k")]),
        ("trust-remote-code", True, [f"{{trust_remote_code: {x}}}" for x in ("true", "yes", "'yes'", "'True'", "1")]),
        ("random-seed", 7, ["{random-seed: 7}", "{random-seed: '7'}"]),
        ("weight-version", "1.10", ["{weight-version: '1.10'}"]),
        ("cuda-graph-bs-decode", [1, 2], [f"{{cuda-graph-bs-decode: {x}}}" for x in ("[1, '2']", "1 2", "'1,2'")]),
        (
            "limit-mm-data-per-request",
            {"image": 2, "video": 0},
            [
                "{limit-mm-data-per-request: {video: 0, image: 2}}",
                """{limit-mm-data-per-request: '{"video":0,"image":2}'}""",
            ],
        ),
    ],
)
def test_a_flag_has_one_form(inventory, flag, meant, spellings):
    for spelling in spellings:
        args = inventory.started_with(f"args: {spelling}")
        assert repr(args) == repr(dict(sorted({"enable-metrics": True, flag: meant}.items()))), spelling


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0", [0]),
        ("0,1", [0, 1]),
        ("[1, '0']", [0, 1]),
        ("0 1", [0, 1]),
        ("'[0, 1]'", [0, 1]),
        ("0-3", [0, 1, 2, 3]),
        ("[0 - 1, 6-7]", [0, 1, 6, 7]),
        ("ALL", "all"),
        ("[all]", "all"),
        (f"[{UUID.upper()}, 3]", [3, UUID]),
    ],
)
def test_gpus(inventory, written, meant):
    service = inventory.service(f"gpus: {written}")
    assert service["gpus"] == meant
    assert service["args"].get("tp-size") == (None if meant == "all" else len(meant))


@pytest.mark.parametrize(
    ("keys", "revision"),
    [
        ("model: Qwen/Qwen3.8-27B", "main"),
        ("model: https://huggingface.co/Qwen/Qwen3.8-27B/", "main"),
        ("model: hf.co/Qwen/Qwen3.8-27B?library=transformers", "main"),
        (f"model: https://huggingface.co/Qwen/Qwen3.8-27B/tree/{COMMIT}", COMMIT),
        ("model: https://huggingface.co/Qwen/Qwen3.8-27B/tree/refs%2Fpr%2F7", "refs/pr/7"),
        (f"model: hf://Qwen/Qwen3.8-27B@{COMMIT.upper()}", COMMIT),
        ("model: Qwen/Qwen3.8-27B\nrevision: '0123456'", "0123456"),
        ("model: Qwen/Qwen3.8-27B\nrevision: " + "1234567890" * 4, "1234567890" * 4),
        ("model: Qwen/Qwen3.8-27B\nrevision: '1.10'", "1.10"),
        ("model: Qwen/Qwen3.8-27B\nrevision: 2026-05-01", "2026-05-01"),
        ("model: null\nargs: --model-path Qwen/Qwen3.8-27B --revision v2", "v2"),
    ],
)
def test_models(inventory, keys, revision):
    service = inventory.service(keys)
    assert service["checkpoint"] == {"repo": "Qwen/Qwen3.8-27B", "revision": revision}
    assert service["served_name"] == "Qwen/Qwen3.8-27B"


def test_a_folder_on_the_host(inventory):
    service = inventory.service("model: /srv//models/My Model/")
    assert (service["checkpoint"], service["served_name"]) == ({"path": "/srv/models/My Model"}, "My-Model")


@pytest.mark.parametrize("python", ["3.10", "3.12"])
def test_a_python_version_needs_no_quotes(inventory, python):
    assert inventory.service(f"engine: {{python: {python}}}")["engine"]["python"] == python


def test_numbers_that_yaml_would_rewrite_keep_their_text_in_a_recipe(inventory):
    inventory.write("recipes/r.yml", "model: o/a\nenv: {UMASK: 022, AT: 1:30, ARCH: 12.0, P2P: no, EMPTY: ''}")
    service = inventory.service("recipe: r")
    assert service["env"] == {"ARCH": "12.0", "AT": "1:30", "EMPTY": "", "P2P": "0", "UMASK": "022"}


def test_order_comments_crlf_and_a_bom_change_nothing(inventory):
    inventory.write("a/t.jinja", "one\ntwo\n")
    inventory.write("b/t.jinja", b"\xef\xbb\xbfone\r\ntwo\r\n")
    clean = """
        sglang_services:
          - {name: a, model: o/a, gpus: [0, 1], aliases: [x, y], files: {chat-template: a/t.jinja},
             args: {page-size: 16, dtype: half}, env: {A: "1", B: "2"}, gates: {json: {}, coding: {timeout: 60}}}
          - {name: b, model: o/b, gpus: [2], engine: {version: 0.5.23, python: "3.10"}}
    """
    saved = """\ufeffsglang_services: # ours
          - {engine: {python: 3.10, version: v0.5.23}, gpus: 2, model: o/b, Name: b}
          - {gates: {coding: {timeout: "60"}, json: }, env: [B=2, A=1], aliases: "y, x", gpus: "1,0", name: a,
             args: {dtype: half, chat_template: b/t.jinja, page_size: "16"}, model: o/a, allow-downtime: "no"}
    """
    assert repr(inventory.wanted(saved.replace("\n", "\r\n").encode())) == repr(inventory.wanted(clean))


def test_variables_are_templated_and_come_back_as_plain_types(inventory):
    wanted = inventory.wanted("""
        cards: [0, 1]
        which: org/model
        sglang_services:
          - {name: a, model: "{{ which }}", gpus: "{{ cards }}", env: {RAW: !unsafe "{{ raw }}"}}
    """)
    (service,) = wanted["services"]
    assert (service["checkpoint"]["repo"], service["gpus"]) == ("org/model", [0, 1])
    assert service["env"] == {"RAW": "{{ raw }}"}

    def types(value):
        inside = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
        return {type(value)}.union(*map(types, inside))

    assert types(wanted) <= {dict, list, str, int, float, bool, type(None)}


@pytest.mark.parametrize("content", ["other: 1", "sglang_services:", "sglang_services: []"])
def test_no_services(inventory, content):
    assert inventory.wanted(content) == {
        "services": [],
        "adopt": [],
        "idle_gpus": [],
        "notes": [],
        "supplied": {},
        "supply_notes": [],
    }


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{tp: 4}", {"tp-size": 4}),
        ("{dp: 2}", {"dp-size": 2, "tp-size": 2}),
        ("{pp: 1}", {"pp-size": 1, "tp-size": 4}),
    ],
)
def test_cards_are_counted_where_a_version_prefers_the_long_names(inventory, written, meant):
    args = inventory.started_with(f"engine: 0.5.11\ngpus: 0-3\nargs: {written}", "0.5.11")
    assert args == {"enable-metrics": True, **meant}
