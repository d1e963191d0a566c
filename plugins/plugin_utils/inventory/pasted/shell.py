"""Cutting a script into commands and words, as a shell would, without running or expanding anything.

`shlex` cannot do it: it forgets what was quoted, so that `'$A'` and `$A` come out the same.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ....module_utils.base.errors import HearthError

_SINGLE, _DOUBLE = r"'[^']*'", r'"(?:\\.|[^"\\])*"'
_QUOTED = rf"\\.|{_SINGLE}|{_DOUBLE}"
_ESCAPE = r"\\(?![ \t]*(?:\n|\Z)|[ \t]+(?:#|--))."
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*\))*\)|\$\{[^}]*\}|`[^`]*`"
_BRACKETED = r"<[^\s<>]+>"
_PIECE = rf"{_SINGLE}|{_DOUBLE}|{_ESCAPE}|{_SUBSTITUTION}|{_BRACKETED}"
_WORD = rf"(?:{_PIECE}|[^\s'\"\\;&|<>()])+"
_LOOSE_WORD = rf"(?:{_PIECE}|[^\s'\"\\;&|<>])(?:{_PIECE}|(?![;&]+(?:\s|\Z))[^\s'\"\\])*"
_EXPANDED = re.compile(r"\$\{?(?P<name>[A-Za-z_]\w*|[0-9@*#?!$-])|(?P<command>\$\(|`)|\$\{")
_EXPANDED_IF_BARE = re.compile(r"(?:^|(?<=[=:]))~|\{\w+\.\.\w+\}|<[\w./-]+>|^\.\.\.$")
_INTERRUPTED = re.compile(r"\\(?:[ \t]*\n)?(?:[ \t]*#.*\n)+[ \t]*--")


def _tokens(word: str) -> re.Pattern[str]:
    kinds = {
        "comment": r"#[^\n]*|`#[^`]*`|```\w*",
        "newline": r"\n",
        # YAML folds the line break after a backslash into a space.
        "continuation": r"\\[ \t]*(?:\n|\Z)|\\[ \t]",
        "blank": r"[^\S\n]+|[\u200b\ufeff]",
        "redirection": rf"(?!{_BRACKETED})(?:&>>?|[0-9]?(?:>>|>[&|]?|<<?<?))[ \t]*(?:\\\n\s*)?(?:{_WORD})?",
        "word": word,
        "end": r"[;&|]+|[()]",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.DOTALL)


_STRICT, _LOOSE = _tokens(_WORD), _tokens(_LOOSE_WORD)


class Word(NamedTuple):
    text: str
    unexpanded: str = ""  # the part that only a shell could work out, in a form that is safe to print
    typed: Any = None  # an item of a YAML list, as YAML read it


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    indent: int | None = None  # None unless only a line break parts it from the command before
    before: str = ""  # the operators between the two, such as &&


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    redirected: bool = False
    interrupted: bool = False  # a comment breaks a run of continued lines
    commented: list[str] = field(default_factory=list)  # the flags in its comments


def starts_with_flag(text: str) -> bool:
    return bool(re.match(r"(?:[\s\\]|#[^\n]*\n|```\w*\n)*(?:['\"]?--|#[^\n]*\Z|\Z)", text))


def read(text: str, loose: bool = False) -> Script:
    """With `loose`, for flags that no shell has seen, an operator inside a word is part of that word."""
    script, position, line_start, fresh_line = Script(), 0, 0, True
    script.interrupted = bool(_INTERRUPTED.search(text))
    command, operators = None, ""
    while position < len(text):
        token = (_LOOSE if loose else _STRICT).match(text, position)
        if token is None:
            line = text.count("\n", 0, position) + 1
            raise HearthError(f"A quote on its line {line} is never closed. Close it.")
        if token.lastgroup == "word":
            if command is None:
                command = Command(indent=position - line_start if fresh_line else None, before=operators)
                operators = ""
                script.commands.append(command)
            command.words.append(Word(_unquoted(token[0]), unexpanded(token[0])))
        elif token.lastgroup == "newline":
            line_start, fresh_line, command = token.end(), fresh_line or command is not None, None
        elif token.lastgroup == "end":
            fresh_line, command, operators = False, None, operators + token[0]
        elif token.lastgroup == "comment":
            script.commented += re.findall(r"(?<![\w-])--[a-z][\w-]*", token[0])
        elif token.lastgroup == "redirection":
            if re.match(r"[0-9]?<<(?!<)", token[0]):
                raise HearthError("Only a shell could work out its here-document. Paste the command without it.")
            script.redirected = True
        position = token.end()
    return script


def _unquoted(written: str) -> str:
    def inside(part: re.Match[str]) -> str:
        if part[0][0] == '"':
            return re.sub(r'\\([$`"\\])|\\\n', lambda escaped: escaped[1] or "", part[0][1:-1])
        return part[0][1:-1] if part[0][0] == "'" else part[0][1]

    return re.sub(_QUOTED, inside, written, flags=re.DOTALL)


def unexpanded(written: str) -> str:
    """What a shell would replace in a word. A default, as in ${NAME:-value}, may be a secret and is left out."""

    def without(double_too: bool) -> str:
        def hidden(part: re.Match[str]) -> str:
            return re.sub(r"\\.", "_", part[0]) if part[0][0] == '"' and not double_too else "_"

        return re.sub(_QUOTED, hidden, written, flags=re.DOTALL)

    bare = _EXPANDED_IF_BARE.search(without(double_too=True))
    braces = "{...}" if re.search(r"\{.*,.*\}", without(double_too=True)) else ""
    return substitution(without(double_too=False)) or (bare[0] if bare else braces)


def substitution(text: str) -> str:
    """The first variable or command that a shell would put into this text."""
    found = _EXPANDED.search(text)
    return "" if not found else f"${found['name']}" if found["name"] else "$(...)" if found["command"] else "${...}"
