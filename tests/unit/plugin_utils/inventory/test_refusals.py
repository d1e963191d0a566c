"""A mistake is named with its service, its key and its fix."""

import pytest


@pytest.mark.parametrize(
    ("keys", "key", "fix"),
    [
        ("alias: [a]", "alias", "Did you mean aliases?"),
        ("tp_size: 2", "tp_size", "under args"),
        ("recipe: qwen3.8-27b", "recipe", "Did you mean qwen3.8-27b-fp8?"),
        ("recipe: Qwen/Qwen3-8B", "recipe", "write `model:`"),
        ("model:", "model", "Give a `recipe`"),
        ("model: Qwen3-8B", "model", "Write org/name"),
        ("model: ./models/x", "model", "absolute folder"),
        ("model: https://huggingface.co/Qwen", "model", "Write org/name"),
        ("model: https://mirror.invalid/org/name", "model", "checkpoint_endpoint"),
        ("model: /srv/x\nrevision: main", "revision", "remove this key"),
        ("model: org/x@v1\nrevision: v2", "revision", "Keep one"),
        ("revision: --upload-pack=x", "revision", "Write a branch"),
        ("revision: main.", "revision", "Write a branch"),
        ("gpus: 0.1", "gpus", "0.1 is not a GPU"),
        ("gpus: 3-1", "gpus", "3-1 is not a GPU"),
        ("gpus: yes", "gpus", "Write indexes"),
        ("gpus: [0, 0-1]", "gpus", "listed twice"),
        ("gpus:", "gpus", "List the GPUs"),
        ("gpus: [0]\ndevice: cpu", "gpus", "Remove gpus"),
        ("recipe: glm-5-nvfp4\ngpus: 8", "gpus", "indexes, not a count"),
        ("gpus: 0-3\nargs: {tp: 2}", "gpus", "set `tp-size: 4`"),
        ("gpus: 0-2\nargs: {dp: 2}", "gpus", "dp-size 2 takes 2 GPUs"),
        ("args: {tool-call-parser: qwen3_5}", "args.tool-call-parser", "Did you mean qwen3_coder?"),
        ("engine: 1.0.1\nargs: {enable-dp-attention: true}", "args.enable-dp-attention", "use --attn-dp-size"),
        ("engine: 1.0.1\nenv: {SGLANG_USE_CUDA_IPC_TRANSPORT: 1}", "env.SGLANG_USE_CUDA_IPC_TRANSPORT", "--mm-"),
        ("recipe: qwen3.5-397b-nvfp4\nargs: {reasoning-parser: qwen3_5}", "args.reasoning-parser", "mean qwen3?"),
        ("args: {context-lenght: 8}", "args.context-lenght", "Did you mean context-length"),
        ("args: {mem-fraction-statc: 0.8}", "args.mem-fraction-statc", "mem-fraction-static"),
        ("args: {tp: 2, tp_size: 2}", "args.tp_size", "same flag as tp"),
        ("args: {cuda-graph-max-bs: 8, cuda-graph-max-bs-decode: 4}", "args.cuda-graph-max-bs-decode", "Keep one"),
        ("args: {context-length: 256K}", "args.context-length", "Write 256000 or 262144"),
        ("args:\n  context-length: 262,144", "args.context-length", "no separator"),
        ("args:\n  mem-fraction-static: 0,85", "args.mem-fraction-static", "as 262144 or 0.85"),
        ("args: {mem-fraction-static: 85}", "args.mem-fraction-static", "between 0 and 1"),
        ("args: {log-level: off}", "args.log-level", "in quotes"),
        ("args: {trust-remote-code: maybe}", "args.trust-remote-code", "true or false"),
        ("args:\n  trust-remote-code:", "args.trust-remote-code", "true to set it"),
        ("args: {json-model-override-args: \"{'a': 1}\"}", "args.json-model-override-args", "YAML mapping"),
        ("args: {port: 30000}", "args.port", "router_port"),
        ("args: {nnodes: 2}", "args.nnodes", "`nodes`"),
        ("args: {model-path: org/other}", "args.model-path", "differs from `model`"),
        ("args: {chat-template: missing.jinja}", "args.chat-template", "no file missing.jinja"),
        ("files: {config: gpu.yml}", "files.config", "under args"),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "env.CUDA_VISIBLE_DEVICES", "`gpus`"),
        ('env: {A: "x\\nExecStart=y"}', "env.A", "one line"),
        ("engine: {version: 0.5}", "engine.version", "Quote it"),
        ("engine: {version: '0.5'}", "engine.version", "'0.5' is not allowed. Write one exact version"),
        ("env: {ARCH: 12.0}", "env.ARCH", "Quote it"),
        ("revision: 1.10", "revision", "Quote it"),
        ("args: {weight-version: 1.10}", "args.weight-version", "Quote it"),
        ("engine: {version: 0.5.23, image: a/b}", "engine.image", "Keep one"),
        ("engine: {ref: main}", "engine.ref", "name a `git` repository"),
        ("engine: {git: /src, branch: x}", "engine.branch", "Did you mean ref?"),
        ("engine: {path: ~/sglang}", "engine.path", "absolute path of a working tree"),
        ("engine: {path: /src, ref: main}", "engine.ref", "does not apply to an engine given by `path`"),
        ("engine: {version: 0.5.23, kernels: compiled}", "engine.kernels", "name a `git` repository"),
        ("engine: {image: a/b@sha256:12}", "engine.image", "64 digits"),
        ("engine: {patches: [sm120-allreduce]}", "engine.patches", "Did you mean sm120-all-reduce?"),
        ("engine: {packages: [--index-url=x]}", "engine.packages", "no option"),
        ("draft: org/draft", "draft", "speculative-algorithm"),
        ("aliases: [a, a]", "aliases", "listed twice"),
        ("aliases: [no]", "aliases", "in quotes"),
        ("aliases: ['a\"b']", "aliases", "Use letters"),
        ("served_name: qwen:8b", "served_name", "as an alias"),
        ("state: off", "state", "in quotes"),
        ("state: stoped", "state", "Did you mean stopped?"),
        ("needs: {compute_capability: 120}", "needs.compute_capability", "12.0"),
        ("resolved: {ep_sise: 1}", "resolved.ep_sise", "Did you mean ep_size?"),
        ("gates: {tool_call: {}}", "gates.tool_call", "Did you mean tool_calls?"),
        ("gates: {speed: false}", "gates.speed", "skip: the reason"),
        ("gates: {health: {skip: slow}}", "gates.health", "cannot be skipped"),
        ("gates: {health: {timout: 5}}", "gates.health", "timeout"),
        ("gates: {health: {alias: other}}", "gates.health", "not one of primary"),
        ("nodes: [h1, h2]", "nodes", "not a host of this inventory"),
    ],
)
def test_one_mistake_gives_one_message(inventory, keys, key, fix):
    heading, *lines = inventory.refusal(inventory.one(keys)).splitlines()
    assert heading == "The inventory of h1 has a problem:", lines
    assert lines[0].startswith(f"- service primary, {key}: ")
    assert fix in lines[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sglang_services: [{name: a, model: o/a, gpus: 0}, {name: a, model: o/b, gpus: 1}]", "service a, name: Two"),
        (
            "sglang_services: [{name: a, model: o/a, gpus: 0}, {name: b, model: o/b, gpus: 1, aliases: a}]",
            "service b, aliases: a is also an alias of service a",
        ),
        (
            "sglang_services: [{name: a, model: o/a, gpus: 0-1}, {name: b, model: o/b, gpus: 1}]",
            "service b, gpus: GPU 1 also belongs to service a",
        ),
        ("sglang_services: [{name: a, model: o/a}, {name: b, model: o/b, gpus: 1}]", "service a, gpus: It takes all"),
        ("sglang_idle_gpus: 1\nsglang_services: [{name: a, model: o/a}]", "but sglang_idle_gpus names some"),
        ("sglang_idle_gpus: 1\nsglang_services: [{name: a, model: o/a, gpus: 1}]", "belongs to sglang_idle_gpus"),
        ("sglang_services: [{name: ../My LLM, model: o/a}]", "as my-llm"),
        ("sglang_services: [{model: o/a}]", "service #1, name: It is missing"),
        ("sglang_services: [glm-5-nvfp4]", "service #1: It must be a mapping"),
        ("sglang_services: {name: a, model: o/a}", "sglang_services: It must be a list"),
        ("sglang_service: [{name: a, model: o/a}]", "Did you mean sglang_services?"),
        ("sglang_services: []\nsglang_services: [{name: a, model: o/a}]", "sglang_services is given twice"),
        ("sglang_services: [{name: a, model: '{{ nowhere }}'}]", "'nowhere' is undefined"),
        ("sglang_recipe_paths: [nowhere]", "nowhere is not a folder"),
        ("sglang_adopt: [{name: a, unit: x, container: y, port: 1, served_name: m, gpus: 0}]", "and not both"),
        ("sglang_adopt: [{name: a, unit: x, served_name: m, gpus: 0}]", "adopted a, port: It is missing"),
    ],
)
def test_mistakes_across_entries(inventory, content, message):
    assert message in inventory.refusal(content)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *((keys, "The number on line 3 is ambiguous") for keys in ("gpus: 010", "gpus: [1:30]", "revision: 0123456")),
        ("env: {UMASK: 022}", "octal"),
        ("args:\n  page-size: 1\n  page-size: 2", "page-size is given twice, on lines 4 and 5"),
    ],
)
def test_what_ansible_would_misread_is_refused(inventory, keys, message):
    assert message in inventory.refusal(inventory.one(keys))


@pytest.mark.parametrize("name", ["hosts.yml", "group_vars/gpu/services.yaml", "host_vars/h1"])
def test_each_of_the_host_s_files_is_looked_at_for_our_variables_alone(inventory, name):
    more = {"group_names": ["gpu"], "inventory_file": str(inventory.folder / "hosts.yml")}
    inventory.write("host_vars/h2", "sglang_idle_gpus: [010]")
    inventory.write(name, "mode: 0644")
    assert inventory.wanted(inventory.one(""), **more)["services"]
    inventory.write(name, "sglang_idle_gpus: [010]")
    assert f"{name}: The number on line 1" in inventory.refusal(inventory.one(""), **more)


def test_every_problem_is_listed_at_once(inventory):
    message = inventory.refusal("""
        sglang_services:
          - {name: a, model: o/a, gpus: x, args: {port: 1, dtype: flaot16}}
          - {name: b, recipe: none-such, gpus: 1, stat: stopped}
    """)
    places = sorted(line.split(":")[0] for line in message.splitlines()[1:])
    keys = ("a, args.dtype", "a, args.port", "a, gpus", "b, recipe", "b, stat")
    assert places == [f"- service {key}" for key in keys]


@pytest.mark.parametrize(
    "keys",
    [
        "args: {api-key: hunter2}",
        "args: --admin-api-key=hunter2",
        "args: {--api-key hunter2: }",
        "env: {HF_TOKEN: hunter2}",
        "env: {SGLANG_API_KEY: hunter2}",
        "env: {HF_TOKEN=hunter2: }",
        "engine: {git: 'https://me:hunter2@git.invalid/x'}",
        "engine: {packages: ['x @ https://hunter2@git.invalid/x.whl']}",
        "model: https://me:hunter2@huggingface.co/org/name",
    ],
)
def test_a_secret_is_refused_and_not_repeated(inventory, keys):
    assert "hunter2" not in inventory.refusal(inventory.one(keys))
