"""A launch command under `args` gives the service that one would have written by hand."""

import json
import textwrap

import pytest
from ansible.template import Templar
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.model.release import Identity
from ansible_collections.hearth.sglang.plugins.plugin_utils.compare.overlay import laid_over
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.api import resolve, written_out_from_vars
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.problems import Problems
from hypothesis import given, settings
from hypothesis import strategies as st

SERVE = "sglang serve org/m"
FLAGS = "--model-path org/m --page-size 16 --trust-remote-code"
PLAIN = {"model": "org/m", "args": {"page-size": 16, "trust-remote-code": True}}
IMAGE = {"engine": {"image": "example/engine:1"}}
SECRET = "hunter2hunter2hunter2"


def wanted(args, **keys):
    args = textwrap.dedent(args) if isinstance(args, str) else args
    return resolve({"sglang_services": [{"name": "a", "args": args, **keys}]})


def refusal(args, **keys):
    with pytest.raises(HearthError) as caught:
        wanted(args, **keys)
    return str(caught.value)


def assert_same(command, by_hand, **keys):
    """The form that validate.yml prints must give that service too."""
    variables = {"sglang_services": [{"name": "a", "args": command, **keys}]}
    pasted = resolve(variables)
    printed = written_out_from_vars(variables, Templar(), pasted)
    for entries in ([{"name": "a", **by_hand}], printed):
        assert repr(resolve({"sglang_services": entries})["services"]) == repr(pasted["services"])


@pytest.mark.parametrize(
    "command",
    [
        FLAGS,
        f"python3 -m sglang.launch_server {FLAGS}",
        f"$ /opt/venv/bin/python3.12 -u -msglang.launch_server {FLAGS}",
        f'exec "$VENV/bin/python" python/sglang/launch_server.py {FLAGS}',
        f"python -m sglang.cli.main serve {FLAGS}",
        f"uv run --no-sync sglang serve {FLAGS}",
        f"sudo -u ml nohup numactl -N 0 conda run -n llm sglang serve {FLAGS} >> ~/out.log 2>&1 < /dev/null &",
        f"tmux new-session -d -s llm 'cd /srv && sglang serve {FLAGS} 2>&1 | tee log'",
        f"(cd /srv&&sglang serve {FLAGS}&>log)",
        f"{FLAGS} 2>/dev/null|grep -v --line-buffered health",
        f"{FLAGS}; echo ended",
        f"{FLAGS} --host 0.0.0.0 --port=$PORT --nnodes 1 --node-rank 0",
        f"{FLAGS} --trust-remote-code --page-size=16.0 --model org/m",
        "sglang serve org/m --page-s 16 --trust-remote",
        "sglang serve --model-type llm org/m --page-size '16' --trust_remote_code",
        "sglang serve --trust-remote-code org/m --page-size 16",
        "sglang serve --page-size 16 org/m --trust-remote-code",
        'CMD ["sglang", "serve", "org/m", \\\n "--page-size", "16", "--trust-remote-code"]',
        f'if [ ! -d "$D" ]; then\n  for i in 1 2; do echo no; done\n  exit 1\nfi\nsglang serve {FLAGS}',
        "org/m --page-size 16 --trust-remote-code",
        "sglang serve \\\r\n  org/m \\  \r\n  --page-size\t16 \\\r\n  --trust-remote-code \\",
        f"#!/bin/sh\rsglang serve {FLAGS}\r",
        "sglang serve org/m \\ --page-size\u00a016 \\ --trust-remote-code",
        "sglang serve\n  org/m\n  --page-size 16 # it's faster\n--trust-remote-code\necho done",
        "sglang serve org/m \\\n  # --enable-lora \\\n  --page-size 16 `# ours` \\ # why\n  --trust-remote-code",
        "# ours\n--model-path\norg/m\n#--enable-lora\n--page-size 16 --trust-remote-code # --tp 2",
        f"```bash\nsglang serve {FLAGS}\n```",
        f"#!/bin/bash\nset -eu\nLOG=$(date +%s).log\npkill -f 'python -m sglang.launch_server'\n. .venv/bin/activate\n"
        f'echo "running sglang serve now"\nsglang serve {FLAGS} > "$LOG" &\nuntil curl -s localhost; do sleep 1; done',
        "ExecStart=-/opt/bin/sglang serve org/m \\\n# --enable-lora \\\n  --page-size 16 --trust-remote-code --port %i",
        f"[Service]\nExecStart=/bin/false\nExecStart=\nExecStart=/bin/sh -c 'exec sglang serve {FLAGS}'\nUser=ml",
        ["python3", "-m", "sglang.launch_server", "--model-path", "org/m", "--page-size", 16, "--trust-remote-code"],
        ["sglang serve", "org/m", "--page-size 16", {"trust-remote-code": True}],
        ["bash", "-c", f"sglang serve {FLAGS}"],
    ],
)
def test_any_way_of_launching(command):
    assert_same(command, PLAIN)


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        (f"CUDA_VISIBLE_DEVICES=3,2 A=1 B='x y' {SERVE}", {"gpus": [2, 3], "env": {"A": 1, "B": "x y"}}),
        (f"export A=1 C=3\nB=2; export B\nunset C\nD=4\nnohup env E= {SERVE}", {"env": {"A": 1, "B": 2, "E": ""}}),
        (f"export A=1\nA=2 {SERVE}", {"env": {"A": 2}}),
        (f"A='$B' SGLANG_MAX_PER_TOKEN=4 {SERVE}", {"env": {"A": "$B", "SGLANG_MAX_PER_TOKEN": 4}}),
        (f"sudo systemd-run -p Restart=always --setenv=A=1 {SERVE}", {"env": {"A": 1}}),
        (f"CUDA_VISIBLE_DEVICES= {SERVE} --device cpu", {"device": "cpu"}),
        (f"{SERVE} --base-gpu-id 2 --tp 2", {"gpus": [2, 3]}),
        (f"CUDA_VISIBLE_DEVICES=7,6,5 {SERVE} --base-gpu-id 2", {"gpus": [5]}),
        (f"{SERVE} --served-model x --revision v1", {"served_name": "x", "revision": "v1"}),
        (f"{SERVE} --weight-version 1.10", {"args": {"weight-version": "1.10"}}),
        (f"{SERVE} --weight-version a#b", {"args": {"weight-version": "a#b"}}),
        (f"{SERVE} --weight-version '# > $x; |'", {"args": {"weight-version": "# > $x; |"}}),
        (f"{SERVE} --chunked-prefill-size -1", {"args": {"chunked-prefill-size": -1}}),
        (
            f"""{SERVE} --json-model-override-args '{{"a":\n [1, "$b"]}}'""",
            {"args": {"json-model-override-args": {"a": [1, "$b"]}}},
        ),
        (
            ["sglang", "serve", "org/m", '--json-model-override-args={"a": 1}'],
            {"args": {"json-model-override-args": {"a": 1}}},
        ),
        (f"docker run -itd --rm --gpus all -p8000:1 --name x --ulimit memlock=-1 example/engine:1 {SERVE}", IMAGE),
        (f"docker run\n  --init\n  -v ~/.cache/huggingface:/root/hf\nexample/engine:1\n{SERVE}", IMAGE),
        ("docker container run --entrypoint sglang example/engine:1 serve org/m", IMAGE),
        ("docker run example/engine:1 --model-path org/m", IMAGE),
        (f"""sudo docker run --gpus '"device=4, 5"' example/engine:1 {SERVE}""", {**IMAGE, "gpus": [4, 5]}),
        (f"docker run --gpus=device=4,5 -e CUDA_VISIBLE_DEVICES=1 example/engine:1 {SERVE}", {**IMAGE, "gpus": [5]}),
        (f"podman run --device nvidia.com/gpu=1 example/engine:1 {SERVE}", {**IMAGE, "gpus": [1]}),
        (f"docker run --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=2 example/engine:1 {SERVE}", {**IMAGE, "gpus": [2]}),
        (
            f'A=1 Z=9 docker run -e A -eB=2 --env=C=3 example/engine:1 bash -lc "export D=4 && {SERVE}"',
            {**IMAGE, "env": {"A": 1, "B": 2, "C": 3, "D": 4}},
        ),
        (
            "docker run -v /data:/data example/engine:1 sglang serve /data/m --tokenizer-path /data/m",
            {**IMAGE, "model": "/data/m", "args": {"tokenizer-path": "/data/m"}},
        ),
        (
            f'[Service]\nUser=ml\nEnvironment="A=x y" B=5%%\nEnvironment=CUDA_VISIBLE_DEVICES=1\nExecStart={SERVE}',
            {"gpus": [1], "env": {"A": "x y", "B": "5%"}},
        ),
    ],
)
def test_each_part_goes_to_its_key(command, keys):
    assert_same(command, {"model": "org/m", **keys})


COMPOSE = """
x-shared: &shared
  image: example/engine:1
  restart: always
services:
  proxy: {image: nginx}
  chat:
    <<: *shared
    environment: {A: no, B: 0.10, C: 5$$, CUDA_VISIBLE_DEVICES: 1}
    deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["4", "5"]}]}}}
    entrypoint: python3 -m sglang.launch_server
    command: >
      --model-path org/m
      --page-size 16
"""


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (COMPOSE, {"gpus": [5], "env": {"A": "no", "B": "0.10", "C": "5$"}, "args": {"page-size": 16}}),
        (f"image: example/engine:1\nenvironment:\n- A=1\ngpus: all\ncommand: {SERVE}", {"env": {"A": 1}}),
        (f"chat:\r\n  image: example/engine:1\r\n  command: [sh, -c, 'A=1 {SERVE}']\r\n", {"env": {"A": 1}}),
        (f"image: example/engine:1\ndevices: [nvidia.com/gpu=2]\ncommand: {SERVE}", {"gpus": [2]}),
    ],
)
def test_a_compose_service_keeps_its_image_its_cards_and_its_variables(text, keys):
    assert_same(text, {"model": "org/m", **IMAGE, **keys})


def test_keys_that_agree_with_the_command_are_no_conflict():
    keys = {"gpus": "0-1", "env": {"A": True}, "engine": {"image": "example/engine:1", "runtime": "docker"}}
    for cards in ("all", "2", "device=1,0"):
        assert_same(f"docker run --gpus {cards} -e A=1 example/engine:1 {SERVE}", {"model": "org/m", **keys}, **keys)


def test_the_release_id_is_that_of_the_service_written_by_hand():
    def release_id(service):
        return Identity.of(service, ["GPU-1"], "build", {}, None).id

    (by_hand,) = wanted({"page-size": 16}, model="org/m", gpus=[1], env={"A": 1})["services"]
    (pasted,) = wanted(f"A=1 CUDA_VISIBLE_DEVICES=1 {SERVE} --page-s 16 --port 1 &")["services"]
    (other,) = wanted(f"A=2 CUDA_VISIBLE_DEVICES=1 {SERVE} --page-s 16")["services"]
    assert release_id(pasted) == release_id(by_hand) != release_id(other)


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        (f"CUDA_VISIBLE_DEVICES=1 {SERVE}", {"gpus": [0]}, "chooses the GPUs 1, and `gpus` names others"),
        (f"CUDA_VISIBLE_DEVICES=1 {SERVE}", {"gpus": "all"}, "`gpus` names others"),
        (f"A=1 {SERVE}", {"env": {"A": 2}}, "env.A give it different values"),
        (SERVE, {"model": "org/other"}, "differs from `model`"),
        (f"docker run a/b {SERVE}", {"engine": "0.5.23"}, "engine.version names another engine"),
        (f"docker run a/b {SERVE}", IMAGE, "engine.image names another engine"),
        (f"docker run --gpus 2 a/b {SERVE}", {}, "List that many under `gpus`"),
        (f"docker run --gpus device=3 -e CUDA_VISIBLE_DEVICES=3 a/b {SERVE}", {}, "counts past the cards"),
        ("docker run -v /srv:/models a/b sglang serve /models/m", {}, "its folder on the host, /srv/m"),
        ("docker run --mount type=bind,src=$PWD,dst=/m a/b sglang serve /m", {}, "its absolute folder on the host"),
        (f"docker run -v /t:/t a/b {SERVE} --chat-template /t/a.jinja", {}, "`files: {chat-template: PATH}`"),
        (f"docker run -v /x.py:/sgl-workspace/x.py a/b {SERVE}", {}, "engine.patches"),
        (f"docker run --env-file .env a/b {SERVE}", {}, "Put them under `env`"),
        (f"docker run -e A a/b {SERVE}", {}, "No shell works out $A"),
        (f"docker run $IMAGE {SERVE}", {}, "No shell works out $IMAGE here. Write the image's name"),
        (f"EnvironmentFile=/etc/x\nExecStart={SERVE}", {}, "Put them under `env`"),
        (f"source settings.sh\n{SERVE}", {}, "Put them under `env`"),
        ("ExecStart=sglang serve %h/m", {}, "No shell works out %h"),
        ("M=org/m\nsglang serve $M", {}, "args.model-path: No shell works out $M"),
        ("--model-path ~/m", {}, "No shell works out ~"),
        ("sglang serve <your-model>", {}, "<your-model>"),
        ("--model-path org/m --tp ${TP:-2}", {}, "No shell works out $TP"),
        (f"{SERVE} --cuda-graph-bs $(seq 1 8)", {}, "No shell works out $(...)"),
        (f'{SERVE} --port 1 "$@"', {}, "No shell works out $@"),
        (f"{SERVE} --trust-remote-code $MORE", {}, "No shell works out $MORE"),
        (f"export PATH=/x:$PATH\n{SERVE}", {}, "variable PATH: No shell works out $PATH"),
        (f"CUDA_VISIBLE_DEVICES=$1 {SERVE}", {}, "Write the cards under `gpus`"),
        (f"if true; then {SERVE}; fi", {}, "Only a shell could work out its `if`"),
        (f"if true; then export A=1; fi\n{SERVE}", {}, "Only a shell could work out its `if`"),
        (f"[ -n x ] && export A=1\n{SERVE}", {}, "whether its `export` counts"),
        (f"export A=1\nenv -u A {SERVE}", {}, "whether `env` passes on A"),
        (f"export A=1\nsudo {SERVE}", {}, "whether `sudo` passes on A"),
        (f"export A\n{SERVE}", {}, "No shell works out $A"),
        (f'F=(\n --tp 2\n)\n{SERVE} "${{F[@]}}"', {}, "its array"),
        (f"cat <<E\nexport A=1\nE\n{SERVE}", {}, "here-document"),
        (f"FROM a/b\nENV A=1\nCMD {SERVE}", {}, "Paste only the command"),
        (f"command: {SERVE}", {}, "Paste a whole Compose service"),
        (f"kind: Pod\nspec:\n  containers:\n  - command: {SERVE}", {}, "Paste a whole Compose service"),
        (f"image: a/b\n command: [{SERVE}", {}, "not valid YAML"),
        (f"image: a/b\nenv_file: .env\ncommand: {SERVE}", {}, "Put them under `env`"),
        (f"image: a/b\nextends: base\ncommand: {SERVE}", {}, "docker compose config"),
        (f"image: a/b\nenvironment: [A]\ncommand: {SERVE}", {}, "No shell works out $A"),
        ("image: a/b\ncommand: sglang serve '${M}'", {}, "No shell works out $M"),
        ("image: a/b\nvolumes: [/srv:/m]\ncommand: sglang serve /m/x", {}, "its folder on the host, /srv/x"),
        (f"a: {{image: a/b, command: {SERVE}}}\nb: {{image: a/b, command: {SERVE}}}", {}, "2 of its Compose services"),
        (f"{SERVE} &\n{SERVE}", {}, "starts SGLang 2 times"),
        (f"{SERVE} --tp 2 --tensor-parallel-size 4", {}, "given twice, with different values"),
        (f"{SERVE} --speculative-num 3", {}, "Did you mean speculative-num-steps or"),
        (f"{SERVE} --trust-remote-code \u2013tp 2", {}, "wrong dash"),
        (f"{SERVE} --nnodes 2", {}, "`nodes`"),
        (f"{SERVE} --model-type diffusion", {}, "language-model server"),
        (f"{SERVE}\n --dtype 'half", {}, "quote on its line 2"),
        ("sglang serve /srv/m-Q4.gguf", {}, "GGUF"),
        (f"PID=$(nohup {SERVE} &)", {}, "inside backticks or $(...)"),
        ("vllm serve org/m --tp 2", {}, "starts vLLM"),
        ("./start.sh --tp 2", {}, "nor a command that starts SGLang"),
    ],
)
def test_what_cannot_be_taken_is_named_once(command, keys, message):
    _heading, line = refusal(command, **keys).splitlines()
    assert message in line


@pytest.mark.parametrize(
    "command",
    [
        f"{SERVE} --api-key {SECRET}",
        f"{SERVE} --api-key {SECRET} --api-key=other{SECRET}",
        f"docker run a/b {SERVE} --admin-api={SECRET}",
        f"{SERVE} '--api-key {SECRET}'",
        f"{SERVE} --api-key ${{KEY:-{SECRET}}}",
        f"HF_TOKEN={SECRET} {SERVE}",
        f'docker run --env "HF_TOKEN={SECRET}" a/b {SERVE}',
        f"DB_PASSWORD=x${SECRET} {SERVE}",
        f"{SERVE} --ssl-keyfile-password x${SECRET}",
        f"HF_TOKEN={SECRET} vllm serve org/m",
        f"HF_TOKEN='{SECRET} {SERVE}",
        f"image: a/b\nenvironment: [HF_TOKEN={SECRET}]\ncommand: {SERVE}",
        f"image: a/b\nenvironment: [HF_TOKEN={SECRET}\ncommand: {SERVE}",
    ],
)
def test_a_secret_is_refused_and_not_repeated(command):
    assert SECRET not in refusal(command)


@pytest.mark.parametrize(
    "command",
    [
        f"docker run a/b {SERVE} --hf-token {SECRET}",
        f"{SERVE} --ssl-keyfile-password {SECRET}",
        f"export GITHUB_TOKEN={SECRET}\n{SERVE}",
        f"X=hf_{SECRET} {SERVE}",
        f"https_proxy=http://me:{SECRET}@proxy.invalid {SERVE}",
        f"Environment=AWS_SECRET_ACCESS_KEY={SECRET}\nExecStart={SERVE}",
    ],
)
def test_a_secret_that_the_engine_needs_is_kept_apart_and_not_repeated(command):
    variables = {"sglang_services": [{"name": "a", "args": command}]}
    found = resolve(variables)
    printed = written_out_from_vars(variables, Templar(), found)
    assert SECRET in str(found["services"][0].pop("secrets"))
    assert printed and SECRET not in str([found, printed])


def test_a_secret_in_what_is_dropped_is_not_repeated():
    found = wanted(f"""
        KEY={SECRET}
        hf auth login --token {SECRET}
        sshpass -p {SECRET} docker run --label key={SECRET} a/b {SERVE} # --api-key {SECRET}
        {SECRET}
    """)
    assert SECRET not in json.dumps(found)


def test_everything_dropped_is_named():
    notes = "\n".join(
        wanted(f"""
            cd /srv
            Z=1 nohup docker run --shm-size 1g -v /a:/b a/b {SERVE} --host :: --port 1 > log # --enable-lora
        """)["notes"]
    )
    for part in ("cd", "nohup", "Z, which", "--shm-size", "/a:/b", "--host", "--port", "redirection", "--enable-lora"):
        assert part in notes
    assert "sets no tp-size" in notes


def test_flags_that_a_comment_cut_off_in_the_shell_are_pointed_out():
    def warned(command):
        return any("A shell ends the command there" in note for note in wanted(command)["notes"])

    assert warned(f"{SERVE} \\\n  # --enable-lora \\\n  --page-size 16")
    assert not warned(f"{SERVE} \\\n  --page-size 16\n  # --enable-lora")


@pytest.mark.parametrize("text", ["<|end|>", "a|b;c&d", "a>b", "f(x)", "$HOME/x", "~/x"])
def test_flags_alone_keep_text_that_a_shell_would_not(text):
    found = wanted(f"--weight-version {text} --page-size 16", model="org/m")
    assert found["services"][0]["args"]["weight-version"] == text
    assert ["No shell expands" in note for note in found["notes"]] == [True] * (text[0] in "$~")


def test_a_shell_variable_in_a_mapping_is_kept_with_a_note():
    found = wanted({"download-dir": "$HOME/x"}, model="org/m", env={"A": "${A:-1}", "B": "5$"})
    assert found["services"][0]["env"] == {"A": "${A:-1}", "B": "5$"}
    assert [note.split(" here")[0] for note in found["notes"]] == [
        "service a, args.download-dir: No shell expands $HOME",
        "service a, env.A: No shell expands $A",
    ]


def test_flags_are_judged_by_the_version_that_the_engine_names():
    old = {"enable-nan-detection": True}
    assert "The last version that we know to have it is 0.5.11" in refusal(old, model="org/m")
    assert "Did you mean" not in refusal({"enable-ep-moe": True}, model="org/m")
    for engine in ({"image": "lmsysorg/sglang:v0.5.11-cu130"}, {"git": "/src", "ref": "v0.5.11"}):
        assert "has no flag" not in str(wanted(old, model="org/m", engine=engine)["notes"])
    assert "has no flag" in refusal(old, model="org/m", engine={"image": "lmsysorg/sglang:v0.5.23"})
    ours = {"image": "ours/sglang:v0.5.23"}
    assert "may differ" in wanted({"enable-ep-moe": True}, model="org/m", engine=ours)["notes"][0]


def test_flags_reach_the_host_as_written_whatever_the_image_s_tag():
    def flags(tag):
        return wanted(f"docker run lmsysorg/sglang:{tag} {SERVE} --cuda-graph-bs 8")["services"][0]["args"]

    assert flags("v0.5.11") == flags("latest") == flags("v0.5.23") == {"cuda-graph-bs": 8, "enable-metrics": True}


def test_a_parser_that_leaves_the_thinking_in_the_answer_gets_a_note():
    (note,) = wanted({"reasoning-parser": "minimax-append-think"}, model="org/m")["notes"]
    assert "The parser minimax moves it" in note


def test_a_recipe_may_hold_a_command_but_no_cards(inventory):
    inventory.write("recipes/ours.yml", f"args: A=1 {SERVE} --page-size 16")
    inventory.write("recipes/placed.yml", f"args: CUDA_VISIBLE_DEVICES=1 {SERVE}")
    service = inventory.service("recipe: ours\nargs: --page-size 32")
    assert (service["env"], service["args"]["page-size"]) == ({"A": "1"}, 32)
    assert "A recipe cannot choose cards" in inventory.refusal(inventory.one("recipe: placed"))


def test_a_variant_lies_over_a_command():
    entry = laid_over({"name": "a", "args": f"A=1 {SERVE} --page-s 16"}, {"args": "--page-size 32"}, Problems())
    assert entry == {"name": "a", "model": "org/m", "env": {"A": "1"}, "args": {"page-size": "32"}}


PARTS = (
    *("sglang serve", "docker run", "bash -c", "export", "ExecStart=", "Environment=", "org/m", "A=1", "--tp", "2"),
    *("--gpus", "-e", "-v", "-", "--", "--port", "--base-gpu-id", "--model-type", "CUDA_VISIBLE_DEVICES=1", "''"),
    *" \n\\'\"`#$(){}<>|&;=",
)


@settings(max_examples=300, deadline=None, database=None, derandomize=True)
@given(st.lists(st.sampled_from(PARTS), max_size=12), st.sampled_from(("", " ")))
def test_any_text_gives_a_service_or_a_message(parts, gap):
    try:
        assert wanted(gap.join(parts), model="org/m")["services"]
    except HearthError as error:
        assert "- service a, " in str(error)


def test_a_draft_s_revision_goes_with_the_draft():
    words = "--speculative-algorithm EAGLE3 --speculative-draft-model org/d --speculative-draft-model-revision v2"
    assert wanted(f"{SERVE} {words}")["services"][0]["draft"] == {"repo": "org/d", "revision": "v2"}
