"""Reading files on the controller, and keeping what YAML 1.1 would lose.

YAML turns `010` into 8, `1:30` into 90 and `3.10` into 3.1, and keeps the last of two equal keys. In a recipe such a
number stays the text that was typed, and its key decides what it means. The inventory is read by Ansible.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import TextFile

BaseLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
AMBIGUOUS = (
    "is ambiguous: YAML reads a leading zero as octal, 0x as hexadecimal and a colon as base 60. "
    "Write a plain decimal number, or put the text in quotes."
)
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9_]*)")


class Unquoted(str):
    """The spelling of a fraction, or of a whole number that YAML would have rewritten."""

    __slots__ = ()


def _as_typed(number: int, spelling: str) -> int | Unquoted:
    return number if str(number) == spelling else Unquoted(spelling)


def _repeated_keys(node: yaml.Node) -> Iterator[tuple[str, str]]:
    """Each key that a mapping has twice, with the complaint about it."""
    if not isinstance(node, yaml.MappingNode):
        return
    lines: dict[str, int] = {}
    for key, _unused in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            line = key.start_mark.line + 1
            if key.value in lines:
                yield key.value, f"{key.value} is given twice, on lines {lines[key.value]} and {line}. Keep one."
            lines[key.value] = line


def misreadings(path: Path, names: Collection[str]) -> Iterator[str]:
    """What Ansible misreads in these variables of a YAML file. The values that it hands us no longer show that."""
    try:
        root = yaml.compose(read_text(path), BaseLoader)
    except (HearthError, yaml.YAMLError):  # An INI file or a script: there is no YAML to look at.
        return
    for mapping in _walk(root):
        if isinstance(mapping, yaml.MappingNode):
            yield from (complaint for key, complaint in _repeated_keys(mapping) if key in names)
            for key, value in mapping.value:
                if isinstance(key, yaml.ScalarNode) and key.value in names:
                    yield from _misread(value)


def _misread(variable: yaml.Node) -> Iterator[str]:
    for node in _walk(variable):
        yield from (complaint for _unused, complaint in _repeated_keys(node))
        if node.tag == "tag:yaml.org,2002:int" and not _DECIMAL.fullmatch(node.value):
            yield f"The number on line {node.start_mark.line + 1} {AMBIGUOUS}"  # it may be a key, so it is not shown


def _walk(root: yaml.Node | None) -> Iterator[yaml.Node]:
    """Every value in a document, once."""
    waiting, seen = [root] if root else [], set()
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, yaml.MappingNode):
                waiting.extend(value for _unused, value in node.value)
            elif isinstance(node, yaml.SequenceNode):
                waiting.extend(node.value)


class _Loader(BaseLoader):
    pass


_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda self, node: _as_typed(self.construct_yaml_int(node), node.value)
)
_Loader.add_constructor("tag:yaml.org,2002:float", lambda self, node: Unquoted(node.value))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda self, node: node.value)


def load_yaml(path: Path, text: str | None = None) -> Any:
    """Read a data file, or `text` in its place. Nothing in it is templated."""
    loader = _Loader(read_text(path) if text is None else text)
    try:
        root = loader.get_single_node()
        for node in _walk(root):
            for _unused, complaint in _repeated_keys(node):
                raise HearthError(f"In {path}, {complaint}")
        return loader.construct_document(root) if root else None
    except (yaml.YAMLError, ValueError) as error:
        detail = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise HearthError(f"{path} is not valid YAML: {detail}") from error
    finally:
        loader.dispose()


def read_text(path: Path) -> str:
    """The same text whether the file was saved with a BOM and CRLF or without."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise HearthError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise HearthError(f"Cannot read {path}: {error.strerror}.") from error


def find_file(name: str, folders: Sequence[Path]) -> Path | None:
    try:
        path = Path(name).expanduser()
        candidates = [path] if path.is_absolute() else [folder / path for folder in folders]
        return next((candidate for candidate in candidates if candidate.is_file()), None)
    except (OSError, RuntimeError, ValueError):
        return None


def text_file(name: str, folders: Sequence[Path]) -> TextFile:
    path = find_file(name, folders)
    if path is None:
        where = "" if name.startswith(("/", "~")) else f" in {' or '.join(map(str, folders))}"
        raise HearthError(f"There is no file {name}{where} on the controller. Correct the path.")
    return {"name": path.name, "content": read_text(path)}
