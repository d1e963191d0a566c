"""Finding the one command that starts SGLang in what was pasted, and reading what stands around it."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ....module_utils.base.errors import HearthError
from ....module_utils.sglang.programs import LAUNCHER, STARTED_BY_PYTHON
from ....module_utils.sglang.reserved import DP
from . import compose, container, prelude, shell, unit
from .launch import ASSIGNMENT, Launch
from .shell import Command, Word

_LAUNCHER = re.compile(
    rf"(?:^|\s)(?:{STARTED_BY_PYTHON}"
    r"|(?:\S*/)?sglang(?:@\S+)?\s+serve)(?=\s|$)"
)
_ONLY_MENTION = {"echo", "printf", "pkill", "pgrep", "grep", "killall"}
_PASS_VARIABLES = {"env", "sudo", "time"}
# What may start a program without the variables that were set before it.
_WITHHOLDS = re.compile(
    r"(sudo(?! -E)|su|doas|runuser|ssh|systemd-run|tmux|(docker|podman|kubectl) exec|exec -c)( |$)|env -"
)
_VARIABLE_OPTIONS = ("-e", "--env", "-E", "--setenv")
MODEL = re.compile(r"(?!.*(\.(sh|py)$|/s?bin/))(/|https://|\w[\w.-]*/)\S+")


def read(args: Any) -> Launch:
    """`args` is text, or a list of words."""
    launch = Launch()
    args = re.sub(r"\r\n?", "\n", args.removeprefix("\ufeff")) if isinstance(args, str) else args
    if isinstance(args, str) and (listed := re.match(r"\s*(?:CMD|ENTRYPOINT)?\s*(?=\[\s*\")", args)):
        with suppress(ValueError):  # as in a Dockerfile
            args = json.loads(args[listed.end() :].replace("\\\n", " "))
    if isinstance(args, list):
        launch.whole = bool(args) and not str(args[0]).startswith("--")
        script = _listed(args) if not launch.whole else shell.read(" ".join(_as_text(args)))
    elif compose.is_yaml(args):
        launch.whole, script = True, shell.Script([Command(compose.read(args, launch, _starts_sglang))])
    elif unit.is_unit(args):
        launch.whole, script = True, unit.read(args, launch)
    else:
        launch.whole = not shell.starts_with_flag(args)
        script = shell.read(args, loose=not launch.whole)
    _script(script, launch)
    return launch


def _listed(items: list[Any]) -> shell.Script:
    script = shell.Script([Command()])
    for item in items:
        if _is_flag_with_values(item):
            part = shell.read(item, loose=True)
            script.commands[0].words += [word for command in part.commands for word in command.words]
            script.redirected |= part.redirected
        else:
            script.commands[0].words.append(Word(str(item), typed=item))
    return script


def _as_text(items: list[Any]) -> Iterator[str]:
    """Compose and Kubernetes put variables into the items of a list, so such an item is not quoted."""
    for index, item in enumerate(map(str, items)):
        as_typed = index == 0 or _is_flag_with_values(item) or re.fullmatch(r"[\w/.:=-]*\$\S+", item)
        yield item if as_typed else shlex.quote(item)


def _is_flag_with_values(item: Any) -> bool:
    return isinstance(item, str) and item.startswith("--") and not re.match(r'--[\w-]+=[{\[]+\s*"', item)


def _script(script: shell.Script, launch: Launch) -> None:
    commands = _with_whole_containers(script.commands)
    starts = [index for index, command in enumerate(commands) if _starts_sglang(command.words)]
    if len(starts) > 1 and launch.whole:
        raise HearthError(f"It starts SGLang {len(starts)} times. Give each server its own entry of sglang_services.")
    if script.redirected:
        launch.dropped.append("the redirection (the log goes to the journal)")
    if script.commented:
        launch.dropped.append(f"what is commented out ({' '.join(dict.fromkeys(script.commented))})")
    if script.interrupted:
        launch.notes.append(
            "A comment stands between continued lines. A shell ends the command there, so the flags after it may "
            "never have reached your server. Here they count; remove any that should not."
        )
    if not commands:
        return
    index = starts[0] if starts and launch.whole else _first_with_flags(commands)
    launch.dropped += map(_command, prelude.read(commands[: index + 1], launch))

    main, after = commands[index], commands[index + 1 :]
    while after and _continues(main, after[0], launch.whole):
        main.words += after.pop(0).words
    _main(main.words, launch)
    launch.dropped += [_command(command.words) for command in after]


def _with_whole_containers(commands: list[Command]) -> list[Command]:
    """A `docker run` that lost its backslashes goes on until it has a command."""
    joined: list[Command] = []
    for command in commands:
        last = joined[-1].words if joined else []
        if command.indent is not None and container.start(last) and not _starts_sglang(last):
            last += command.words
        else:
            joined.append(command)
    return joined


def _starts_sglang(words: list[Word]) -> bool:
    text = " ".join(word.text for word in words)
    found = _LAUNCHER.search(text)
    return bool(found and _ONLY_MENTION.isdisjoint(word.text for word in words[:2]))


def _first_with_flags(commands: list[Command]) -> int:
    flagged = (i for i, each in enumerate(commands) if any(word.text.startswith("--") for word in each.words))
    return next(flagged, 0)


def _continues(main: Command, following: Command, whole: bool) -> bool:
    """In YAML a command needs no backslashes: a line of flags, or an indented one, belongs to it."""
    if following.words[0].text.startswith(("-", "\u2013", "\u2014")):
        return True
    return following.indent is not None and (not whole or (main.indent is not None and following.indent > main.indent))


def _main(words: list[Word], launch: Launch) -> None:
    if not launch.whole:
        launch.words = words
        return
    words = _without_prompt(words)
    if found := container.start(words):
        _in_front(words[: found[0]], launch)
        words = container.read(posixpath.basename(words[found[0]].text), words[found[1] :], launch)
        if not words:
            raise HearthError("The container is given no command. Add SGLang's launch command after the image.")
    for end, word in enumerate(words, start=1):
        if re.search(r"\s", word.text) and _LAUNCHER.search(word.text):  # as after `bash -c`
            _in_front(words[: end - 1], launch)
            inner = shell.read(word.text)
            if any(each.text == word.text for command in inner.commands for each in command.words):
                raise HearthError("The command stands inside backticks or $(...). Paste it without them.")
            if words[end:] and words[end].text.startswith("--") and inner.commands:
                inner.commands[-1].words += words[end:]
            return _script(inner, launch)
        if _LAUNCHER.search(" ".join(each.text for each in words[max(0, end - 3) : end])):
            python = (i for i in reversed(range(end)) if re.fullmatch(r"(.*/)?python[0-9.]*", words[i].text))
            _in_front(words[: next(python, max(0, end - 2))], launch)
            launch.words = words[end:]
            return None
    while words and ASSIGNMENT.match(words[0].text):
        launch.assign(words.pop(0))
    if words and words[0].text == "serve":  # an image whose entry point is sglang
        words.pop(0)
    elif words and not words[0].text.startswith("--") and not MODEL.fullmatch(words[0].text):
        raise HearthError(_not_sglang(words))
    launch.words = words
    return None


def _in_front(words: list[Word], launch: Launch) -> None:
    """Variables, and the programs that SGLang was run through."""
    others: list[Word] = []
    passes, previous = True, ""
    for index, word in enumerate(words):
        withholds = _WITHHOLDS.match(" ".join([posixpath.basename(word.text), *(it.text for it in words[index + 1 :])]))
        if withholds and launch.env:
            raise prelude.only_a_shell(f"whether `{withholds[0].strip(' -')}` passes on {', '.join(launch.env)}")
        option, _equals, attached = word.text.partition("=")
        if ASSIGNMENT.match(word.text) and (passes or previous in _VARIABLE_OPTIONS):
            launch.assign(word)
        elif option in _VARIABLE_OPTIONS and ASSIGNMENT.match(attached):
            launch.assign(word._replace(text=attached))
        elif option == "--env-file":
            launch.unread_variables(option)
        elif previous in ("--bind", "-B") or (option == "--bind" and attached):
            for each in (attached or word.text).split(","):
                launch.mount(each)
        else:
            its_option = passes and bool(others) and "-" in (word.text[:1], previous[:1])
            passes = its_option or posixpath.basename(word.text) in _PASS_VARIABLES
            others.append(word)
        previous = word.text
    if others:
        name = f"{_program(others)}{' ...' * (len(others) > 1)}" if _program(others) else "the words"
        launch.dropped.append(f"{name} in front of SGLang")


def _without_prompt(words: list[Word]) -> list[Word]:
    return words[1:] if len(words) > 1 and words[0].text in ("$", "%", "!") else words


def _program(words: list[Word]) -> str:
    """A command's name, if it looks like one: a stray line may be a key."""
    name = posixpath.basename(words[0].text.partition("=")[0])
    return name if re.fullmatch(r"[a-z.-][a-z._-]{0,15}[0-9.]{0,4}", name) else ""


def _command(words: list[Word]) -> str:
    return f"the command {_program(words)}" if _program(words) else "other lines of the script"


def _not_sglang(words: list[Word]) -> str:
    texts = [word.text for word in words]
    fix = f"Paste a `sglang serve` or `python -m {LAUNCHER}` command, or write one `flag: value` a line."
    if any(re.fullmatch(r"(.*/)?vllm(\.entrypoints\..*)?", text) for text in texts[:4]):
        return f"This command starts vLLM, whose flags differ from SGLang's. {fix}"
    if any(text.startswith("sglang_router.") for text in texts):
        return f"This command starts SGLang's own router. For replicas, set {DP} on one service. {fix}"
    if words[0].unexpanded:
        return f"No shell works out {words[0].unexpanded} here. {fix}"
    return f"It is neither a mapping of flags nor a command that starts SGLang. {fix}"
