"""A Compose file, or one service of it, as the words of the `docker run` that would do the same."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from ....module_utils.base.errors import HearthError
from .launch import Launch
from .shell import Word, substitution

PASTE = "Paste a whole Compose service, with its image and its command, or only the command that starts SGLang."
_READ = ("image", "entrypoint", "command", "environment", "env_file", "volumes", "devices", "gpus")


class _Loader(yaml.SafeLoader):
    """Leaves `no`, `010` and `0.10` as they were typed, since each ends up in a command or a variable."""

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_text)


def is_yaml(text: str) -> bool:
    return bool(re.match(r"(?:\s|#[^\n]*\n|---\n|```\w*\n)*(?:- +)?[\w.-]+:(?:\s|\Z)", text))


def read(text: str, launch: Launch, starts_sglang: Callable[[list[Word]], bool]) -> list[Word]:
    try:
        document = yaml.load(re.sub(r"(?m)^```\w*$", "", text), _Loader)
    except yaml.YAMLError:  # its message quotes the text, which may hold a key
        raise HearthError(f"It starts like a Compose file, and is not valid YAML. {PASTE}") from None
    try:
        service = _service(document, launch, starts_sglang)
        words = [Word("docker"), Word("run"), *_options(service), _word(service["image"]), *_command(service)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise HearthError(f"It is YAML, but no Compose service that can be read. {PASTE}") from None
    if "extends" in service:
        raise HearthError("The Compose service extends another. Paste what `docker compose config` prints.")
    unread = [key for key in service if key not in _READ]
    if unread:
        launch.dropped.append(f"Compose's settings {' '.join(unread)}")
    return words


def _service(document: Any, launch: Launch, starts_sglang: Callable[[list[Word]], bool]) -> dict[str, Any]:
    services = {"": document} if "image" in document else document.get("services", document)
    if len(services) == 1:
        return dict(*services.values())
    servers = [name for name, service in services.items() if starts_sglang(_command(service))]
    if len(servers) != 1:
        raise HearthError(f"{len(servers)} of its Compose services start SGLang. Paste one for each entry.")
    launch.dropped += [f"the Compose service {name}" for name in services if name not in servers]
    return dict(services[servers[0]])


def _word(text: str) -> Word:
    """Compose puts in its variables whatever the quotes, and reads $$ as one sign."""
    return Word(text.replace("$$", "$"), substitution(text.replace("$$", "").replace("`", "")))


def _command(service: dict[str, Any]) -> list[Word]:
    words: list[str] = []
    for key in ("entrypoint", "command"):
        given = service.get(key) or []
        words += shlex.split(re.sub(r"\\\s", " ", given)) if isinstance(given, str) else given
    return list(map(_word, words))


def _options(service: dict[str, Any]) -> Iterator[Word]:
    variables = service.get("environment") or []
    if isinstance(variables, dict):
        variables = [name if value is None else name + "=" + value for name, value in variables.items()]
    for variable in _listed(variables):
        yield _word("--env=" + variable)
    if service.get("env_file"):
        yield Word("--env-file=")
    for volume in _listed(service.get("volumes")):
        written = volume if isinstance(volume, str) else f"{volume.get('source', '')}:{volume['target']}"
        yield _word("--volume=" + written)
    for device in _listed(service.get("devices")):
        yield _word("--device=" + device)
    reserved = service.get("deploy", {}).get("resources", {}).get("reservations", {})
    for request in [*_listed(reserved.get("devices")), *_listed(service.get("gpus"))]:
        if isinstance(request, str):
            yield _word("--gpus=" + request)
        elif "device_ids" in request:
            names = [name.rpartition("=")[2] for name in _listed(request["device_ids"])]  # CDI has a prefix
            yield _word("--gpus=device=" + ",".join(names))
        else:
            yield _word("--gpus=" + request.get("count", "all"))


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
