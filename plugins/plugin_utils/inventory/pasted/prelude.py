"""The commands that stand before the launch. Only what every shell would do with them is taken."""

from __future__ import annotations

import re

from ....module_utils.base.errors import HearthError
from .launch import ASSIGNMENT, Launch
from .shell import Command, Word

PASTE = "Paste only the command that starts SGLang, with its variables and flags written out in it."
_OPENS, _CLOSES = ("if", "for", "while", "until", "select"), ("fi", "done")
_GOES_ON = ("if", "while", "until", "then", "elif", "else", "do", "$", "%", "!")  # the last three are prompts
_SETTERS = ("export", "unset")
# Each changes variables, or what runs next, in a way that is not followed here.
_NOT_FOLLOWED = re.compile(
    r"[{}]|case|function|eval|alias|builtin|command|time|declare|typeset|local|readonly|read|let|getopts|setenv"
    r"|\w+(\+|\[.*\])=.*"
)
_OTHER_LANGUAGE = re.compile(r"\S+:|-|FROM|ENV|ARG|RUN")


def only_a_shell(what: str) -> HearthError:
    return HearthError(f"Only a shell could work out {what}. {PASTE}")


def read(commands: list[Command], launch: Launch) -> list[list[Word]]:
    """Give the launch, which is the last command, its variables. Returns the commands that set none."""
    values, exported = dict(launch.env), set(launch.env)
    blocks: list[str] = []
    others = []
    if any(")" in command.before for command in commands):
        raise only_a_shell("its array, function or subshell")
    for index, command in enumerate(commands[:-1]):
        words = _without_keywords(command.words, blocks, launch)
        if not words:
            continue
        _require_plain(words, launch)
        program, names = words[0].text, [word.text.partition("=")[0] for word in words]
        certain = not blocks and _surely_runs(commands, index)
        if program in _SETTERS and not certain:
            raise only_a_shell(f"its `{blocks[0]}`" if blocks else f"whether its `{program}` counts")
        if program == "unset":
            values = {name: word for name, word in values.items() if name not in names}
            exported.difference_update(names)
        elif program == "for":
            values.update({name: Word("", f"${name}") for name in names[1:2]})
        elif _sets_variables(words):
            exported.update(names[1:] if program == "export" else ())
            for name, word in zip(names, words):
                if ASSIGNMENT.match(word.text):
                    values[name] = Word(word.text.partition("=")[2], word.unexpanded if certain else f"${name}")
        elif not blocks:
            others.append(words)
    if blocks:
        raise only_a_shell(f"its `{blocks[0]}`")
    launch.env = {name: values.get(name, Word("", f"${name}")) for name in sorted(exported)}
    launch.dropped += [f"the shell variable {name}, which is not exported" for name in values if name not in exported]
    return others


def _without_keywords(words: list[Word], blocks: list[str], launch: Launch) -> list[Word]:
    """Keeps count of the blocks that are open."""
    for index, word in enumerate(words):
        if word.text in _OPENS:
            blocks.append(word.text)
            launch.dropped.append(f"the `{blocks[0]}` block")
        if word.text in _CLOSES and blocks:
            blocks.pop()
        elif word.text not in _GOES_ON:
            return words[index:]
    return []


def _require_plain(words: list[Word], launch: Launch) -> None:
    texts = [word.text for word in words if not ASSIGNMENT.match(word.text)] or [""]
    program, rest = texts[0], " ".join(texts[1:])
    if _OTHER_LANGUAGE.fullmatch(program):
        raise HearthError(f"It is neither a shell script, a unit nor a whole Compose service. {PASTE}")
    if _NOT_FOLLOWED.fullmatch(program) and texts[:2] != ["command", "-v"]:
        raise only_a_shell("its `+=`" if "=" in program else f"its `{program}`")
    if program in _SETTERS and (words[0].text != program or not re.fullmatch(r"[\w ]*", rest)):
        raise only_a_shell(f"its `{program}`")
    if (program == "set" and re.search(r"(^| )-[a-z]*a|allexport", rest)) or texts[:2] == ["printf", "-v"]:
        raise only_a_shell(f"which variables its `{program}` sets")
    if program.startswith("$") and "/" not in program:
        raise only_a_shell("a command that is named by a variable")
    if program in ("source", ".") and not re.search(r"(activate|conda\.sh)( |$)", rest):
        launch.unread_variables(f"`{program}`")


def _sets_variables(words: list[Word]) -> bool:
    return words[0].text in _SETTERS or all(ASSIGNMENT.match(word.text) for word in words)


def _surely_runs(commands: list[Command], index: int) -> bool:
    """Whether it has run, and in the launch's own shell, whenever the launch does."""
    joints = [command.before.strip("(") for command in commands]
    if "|" in joints[index] or joints[index + 1] in ("|", "|&"):
        return False
    if set(joints[index + 1 :]) == {"&&"}:
        return True
    ending = next((joint for joint in joints[index + 1 :] if joint not in ("&&", "||", "|", "|&")), "")
    if ending == "&":
        return False
    return joints[index] != "&&" or (_sets_variables(commands[index - 1].words) and _surely_runs(commands, index - 1))
