"""Two questions to a build, as a program for its own interpreter. It imports nothing of ours.

`describe` prints a Description, and `check` puts a command line, read as JSON, through SGLang's own checks.
The answer is the line that starts with ANSWER, since SGLang prints what it likes.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import sys
import traceback
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NoReturn

ANSWER = "hearth-answer: "
PASSED, REFUSED, UNASKED = "passed", "refused", "unasked"  # the first word of the answer to `check`


def _optional(module: str, name: str, otherwise: Any) -> Any:
    """Something that not every version has."""
    try:
        return getattr(importlib.import_module(module), name, otherwise)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        return otherwise


def _server_args() -> Any:
    """SGLang's module for its flags, after what `sglang serve` loads first. A plugin can add parsers."""
    _optional("sglang.cli.serve", "serve", None)
    _optional("sglang.srt.plugins", "load_plugins", lambda: None)()
    return importlib.import_module("sglang.srt.server_args")


def describe() -> dict[str, Any]:
    parser = argparse.ArgumentParser(add_help=False)
    _server_args().ServerArgs.add_cli_args(parser)
    renamed_choices = _optional("sglang.srt.arg_groups.choices", "REMOVED_CHOICES", {})
    flags = {}
    for action in parser._actions:
        names = _names(action)
        for name in names:
            flag = flags[name] = _flag(action)
            first = _successor(action, parser) or names[0]
            if name.startswith("no-") and name[3:] in names:
                first = f"no-{first}"
            if name != first:
                flag["same_as"] = first
            if action.dest in renamed_choices:
                flag["renamed_choices"] = dict(renamed_choices[action.dest])
    return {"flags": flags, **_variables()}


def _names(action: argparse.Action) -> list[str]:
    return [name[2:] for name in action.option_strings if name.startswith("--")]


def _flag(action: argparse.Action) -> dict[str, Any]:
    flag: dict[str, Any] = {"takes": str(1 if action.nargs is None else action.nargs)}
    if action.type in (int, float, str):
        flag["type"] = getattr(action.type, "__name__", "")
    if action.choices:
        flag["choices"] = sorted(map(str, action.choices))
    default = action.default
    if isinstance(default, (int, float, str)) and default is not False and default != argparse.SUPPRESS:
        flag["default"] = json.loads(json.dumps(default), parse_constant=str)
    if refusal := getattr(action, "error_message", None):
        flag["removed"] = refusal
    elif _is_deprecated(action):
        flag["deprecated"] = " ".join(str(action.help).split())
    return flag


def _is_deprecated(action: argparse.Action) -> bool:
    by_help = (action.help or "").lower().lstrip("([ ").startswith("deprecated")
    return by_help or type(action).__name__.startswith("Deprecated")


def _successor(action: argparse.Action, parser: argparse.ArgumentParser) -> str | None:
    """The flag that an old name stands for: the one that it names, if that stores the same words in the same place."""
    new = parser._option_string_actions.get(getattr(action, "new_flag", None) or "")
    if new and (new.dest, new.nargs, new.const) == (action.dest, action.nargs, action.const):
        return None if hasattr(action, "const_value") else _names(new)[0]
    return None


def _variables() -> dict[str, dict[str, str]]:
    deprecated = {}
    for name, entry in _optional("sglang.srt.environ", "_DEPRECATED_ENVS", {}).items():
        replacement = getattr(entry, "replacement", None)
        advice = [f"Use {replacement}." if replacement else None, getattr(entry, "note", None)]
        deprecated[name] = " ".join(filter(None, advice)) or "It has no effect."
    removed = _optional("sglang.srt.environ", "REMOVED_ENVS", {})
    return {
        "removed_variables": {name: str(advice) for name, advice in removed.items()},
        "deprecated_variables": deprecated,
    }


class _Ended(BaseException):
    """Ends the check with an answer. SGLang catches Exception in many places, and would carry on."""


def check(argv: list[str], foresight: str = "") -> str:
    """Do what a start does before it opens a port or loads a weight. A pass is followed by what foresight.py finds."""
    try:
        if os.environ.get("CUDA_VISIBLE_DEVICES") and (cuda := _optional("torch", "cuda", None)):
            keep_off_the_cards(cuda)
        module = _server_args()
        setattr(argparse.ArgumentParser, "error", _refuse)  # noqa: B010
        server_args = module.prepare_server_args(argv)
        for step in ("resolve_once", "check_server_args"):  # without the first, a version resolves as it parses
            if hasattr(server_args, step):
                getattr(server_args, step)()
    except _Ended as ended:
        return str(ended)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        if _is_refusal(error, place):
            return f"{REFUSED} {str(error) or place.line}"
        return f"{UNASKED} {type(error).__name__} in {place.filename}: {error}"
    with suppress(Exception, _Ended):
        program: dict[str, Any] = {}
        exec(foresight, program)
        return f"{PASSED} {json.dumps(program['lay_out'](server_args))}"
    return PASSED


def _refuse(parser: argparse.ArgumentParser, message: str) -> NoReturn:
    raise _Ended(f"{REFUSED} {message}")


def _is_refusal(error: Exception, place: traceback.FrameSummary) -> bool:
    """Whether SGLang objects to its settings, as opposed to failing, or passing on that something else failed."""
    package = os.path.dirname(getattr(sys.modules.get("sglang"), "__file__", None) or "") + os.sep
    if package == os.sep or not place.filename.startswith(package):
        return False
    if isinstance(error.__context__, (ImportError, OSError)) or not (place.line or "").startswith(("raise", "assert")):
        return False
    if isinstance(error, (ValueError, AssertionError, NotImplementedError)):
        return True
    return isinstance(error, RuntimeError) and ("arg_groups" in place.filename or "server_args" in place.filename)


def keep_off_the_cards(cuda: Any) -> None:
    """Let torch.cuda say what the cards are, but take no memory on them: a live engine may need all that is left.

    Whatever makes PyTorch create a CUDA context passes through _lazy_init first.
    """
    cards = _read_cards(cuda)

    def properties(device: Any = None) -> SimpleNamespace:
        index = str(device).rpartition(":")[2]
        return cards[int(index) if index.isdigit() else 0]

    def forbidden() -> NoReturn:
        raise _Ended(f"{UNASKED} Its checks would have taken memory on a card.")

    cuda.get_device_properties, cuda.current_device, cuda._lazy_init = properties, lambda: 0, forbidden


def _read_cards(cuda: Any) -> list[SimpleNamespace]:
    """Each card's properties, read by a child so that PyTorch stays uninitialized here. Reading needs no context."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            cards = []
            for card in map(cuda.get_device_properties, range(cuda.device_count())):
                cards.append({name: getattr(card, name) for name in dir(card) if not name.startswith("_")})
            with os.fdopen(writing, "w") as pipe:
                json.dump(cards, pipe, default=str)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        found = json.loads(pipe.read() or "[]")
    os.waitpid(child, 0)
    if not found:
        raise _Ended(f"{UNASKED} PyTorch finds no card.")
    return [SimpleNamespace(**card) for card in found]


def answer_in(output: str) -> str | None:
    """The answer in what this program printed."""
    answers = [line[len(ANSWER) :] for line in output.splitlines() if line.startswith(ANSWER)]
    return answers[-1] if answers else None


def main(question: str, *more: str) -> None:
    answer = json.dumps(describe()) if question == "describe" else check(json.load(sys.stdin), *more)
    sys.stdout.write(f"\n{ANSWER}{' '.join(answer.split())}\n")
    sys.stdout.flush()
    os._exit(0)  # whatever threads SGLang has started


if __name__ == "__main__":
    main(*sys.argv[1:])
