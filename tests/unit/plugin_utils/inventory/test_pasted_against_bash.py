"""A pasted script is refused, or gives the engine the very variables and words that bash gives it."""

import random
import subprocess

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory.pasted import command

SEED, SCRIPTS = 26, 1500
ENGINE = """#!/bin/sh
printf '%s\\0' "${A-unset}" "${B-unset}" "$@" > "$SEEN"
"""
PLAIN = [
    "1",
    "2",
    "x",
    "'a b'",
    '"a b"',
    "a\\ b",
    "a#b",
    "''",
    "'$B'",
    '"\\$B"',
    '"a\\"b"',
    "'a\\b'",
    '"a\\b"',
    "a'b'c",
]
ODD = [
    '"a\\\nb"',
    "$B",
    '"$A"',
    "${B:-3}",
    "$(echo 4)",
    "`echo 5`",
    "~",
    "a:~",
    "{a,b}",
    "{1..2}",
    "$$",
    "$?",
    "$'\\t'",
]
SETTERS = ["export {n}={v}"] * 6 + ["{n}={v}"] * 3 + ["export {n}", "unset {n}", "true", "false", "cd /", "echo {v}"]
RARE = [
    *(
        "export -n {n}",
        "declare {n}={v}",
        "declare -x {n}={v}",
        "{n}+={v}",
        "set -a",
        "set -o allexport",
        "unset -f {n}",
    ),
    *("eval export {n}=7", "command export {n}={v}", "{n}={v} true", "{n}={v} export B", "printf -v {n} 8", "read {n}"),
    *("readonly {n}=9", "[[ a == b ]]", "! export {n}={v}", "time export {n}={v}", ": ${{{n}:=6}}", "let {n}=3"),
]
FRAMES = ["{}"] * 24 + [
    *("({})", "{{ {}; }}", "f() {{ {}; }}", "if false; then {}; fi", "if {}; then :; fi", "for A in 1; do {}; done"),
    *("while false; do {}; done", "case a in b) {};; esac", "cat <<E\n{}\nE\n:", "# {}\n:", "bash -c '{}'"),
]
JOINTS = ["\n"] * 8 + ["; ", " && ", " && ", " &&\n", " || ", " | ", " & "]
FRONTS = [""] * 6 + [
    "{n}={v} ",
    "env {n}={v} ",
    "env -u {n} ",
    "env --unset={n} ",
    "exec ",
    "nohup ",
    "nice env {n}={v} ",
]


def script(rng):
    def filled(choices):
        return rng.choice(choices).format(n=rng.choice("AB"), v=rng.choice(PLAIN * 8 + ODD))

    text = ""
    for _ in range(rng.randrange(5)):
        text += rng.choice(FRAMES).format(filled(SETTERS * 6 + RARE)) + rng.choice(JOINTS)
    gap = rng.choice([" ", " \\\n  "])
    launch = filled(FRONTS) + filled([f"sglang serve{gap}--one {{v}}{gap}--two={{v}}"])
    if "'" not in launch and rng.random() < 0.2:
        launch = f"{filled(FRONTS)}bash -c '{launch}'"
    return text + launch


def ours(text):
    """None if it is refused, here or because a value is left that only a shell could work out."""
    try:
        launch = command.read(text)
    except HearthError:
        return None
    if launch.errors or any(word.unexpanded for word in [*launch.words, *launch.env.values()]):
        return None
    variables = [launch.env[name].text if name in launch.env else "unset" for name in "AB"]
    return [*variables, "serve", *(word.text for word in launch.words)]


def test_a_script_is_read_as_bash_reads_it_or_refused(tmp_path):
    (tmp_path / "sglang").write_text(ENGINE)
    (tmp_path / "sglang").chmod(0o755)
    rng, compared = random.Random(SEED), 0
    for number in range(SCRIPTS):
        text, seen = script(rng), tmp_path / f"seen-{number}"
        read = ours(text)
        if read is not None:
            env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "HOME": "/home/x", "SEEN": str(seen)}
            subprocess.run(["bash", "-c", text], env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
        if seen.exists():
            assert read == seen.read_text().split("\0")[:-1], text
            compared += 1
    assert compared > SCRIPTS / 3  # so refusing everything does not pass
