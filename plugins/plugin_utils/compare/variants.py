"""From a service and its variants to the services that a host is to try."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from ...module_utils.base.errors import HearthError
from ...module_utils.base.spelling import suggest
from ...module_utils.model.comparison import LIVE, Variant
from ...module_utils.model.specs import ServiceSpec, Wanted
from ...module_utils.serving.trials.variants import FOLLOW_THE_FLAGS
from ...module_utils.sglang import knobs
from ..inventory import values
from ..inventory.api import Site, resolve
from ..inventory.problems import Problems
from ..inventory.secrets import is_secret, without_secrets
from .overlay import Entry, laid_over

MOST_VARIANTS = 100
LONGEST_NAME = 200


class Field(NamedTuple):
    """The baseline first, and then each variant."""

    service: str
    variants: list[Variant]
    wanted: Wanted  # its services are the variants
    entries: dict[str, Entry]  # name -> what would stand in sglang_services


def entry_name(entry: Any) -> str | None:
    named = (
        [value for key, value in entry.items() if values.snake(str(key)) == "name"]
        if isinstance(entry, Mapping)
        else []
    )
    return str(named[0]) if named else None


def field_of(variables: Mapping[str, Any], site: Site, service: str, problems: Problems) -> Field:
    """`variables` has the inventory's, compare_variants and compare_grid. Raises one error with every problem."""
    whole = resolve(variables, site, problems)
    base = _chosen(whole, service)
    name, listed = base["name"], variables["sglang_services"]
    own = next(entry for entry in listed if entry_name(entry) == name)
    variants, specs, entries = [Variant(name=LIVE, own_cards=False)], [_to_try(base, base)], {}
    for label, keys in _named(variables, own, problems).items():
        found = Problems()
        entry = laid_over(own, keys, found)
        entries[label] = without_secrets(entry)
        try:
            wanted = resolve(
                {**variables, "sglang_services": [entry if each is own else each for each in listed]}, site, found
            )
        except HearthError:
            problems.errors.extend(
                f"variant {label}: {text.removeprefix(f'service {name}, ')}" for text in found.errors
            )
            continue
        specs.append(_to_try(_chosen(wanted, name), base))
        variants.append(Variant(name=label, own_cards=specs[-1]["gpus"] != base["gpus"]))
    problems.raise_errors(site.host)
    return Field(name, variants, {**whole, "services": specs, "adopt": [], "notes": []}, entries)


def _chosen(wanted: Wanted, name: str) -> ServiceSpec:
    services = {each["name"]: each for each in wanted["services"]}
    if not services:
        raise HearthError("sglang_services is empty or missing, so there is nothing to compare.")
    if name not in services and (name or len(services) > 1):
        what = f"compare_service is {name!r}, and there is no such service." if name else "Set compare_service."
        raise HearthError(f"{what} {suggest(name, services)}")
    chosen = services.get(name) or wanted["services"][0]
    if chosen["cluster"]:
        raise HearthError(f"{chosen['name']} spans several hosts, and a comparison runs on one.")
    if chosen["kind"] != "chat":
        raise HearthError(
            f"The kind of {chosen['name']} is {chosen['kind']}, and a comparison measures generated tokens. "
            "Compare a chat service."
        )
    return chosen


def _to_try(spec: ServiceSpec, base: ServiceSpec) -> ServiceSpec:
    """It has the service's gates, so that dropping a parser or a recipe cannot drop one. Speed is not gated."""
    gates = {name: options for name, options in base["gates"].items() if name not in (*FOLLOW_THE_FLAGS, "speed")}
    gates.update({name: options for name, options in spec["gates"].items() if name in FOLLOW_THE_FLAGS})
    return {**spec, "gates": gates, "state": "started", "standby": False}


def _named(variables: Mapping[str, Any], own: Entry, problems: Problems) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for variable, read in (("compare_variants", values.mapping), ("compare_grid", partial(grid, service=own))):
        with problems.at(variable):
            for name, keys in read(variables.get(variable)).items():
                if name == LIVE or name in named:
                    raise HearthError(
                        f"The name {name} is taken{', by the baseline' * (name == LIVE)}. Choose another."
                    )
                if not (name and name.isprintable() and len(name) <= LONGEST_NAME):
                    raise HearthError(
                        f"{name[:40]!r} cannot be a name. Use one line of at most {LONGEST_NAME} characters."
                    )
                named[name] = keys
    if not named and not problems.errors:
        problems.error("compare_variants", f"It is empty. Name some, as `{{plain: {{args: {knobs.SAMPLE_ARGS}}}}}`.")
    return named


def grid(written: Any, service: Entry | None = None) -> dict[str, Any]:
    """Every combination, named by its values. A secret is named by its place in its list."""
    axes = list(_axes(values.mapping(written), ()))
    count = math.prod(len(choices) for _path, choices in axes)
    if count > MOST_VARIANTS:
        raise HearthError(f"It makes {count} variants, and each is a start. Keep to {MOST_VARIANTS}.")
    variants = {}
    for combination in itertools.product(*(choices for _path, choices in axes)) if axes else ():
        keys: dict[str, Any] = {}
        for (path, _choices), value in zip(axes, combination):
            inner = keys
            for key in path[:-1]:
                inner = inner.setdefault(key, {})
            inner[path[-1]] = value
        words = [
            f"{path[-1]}=#{choices.index(value) + 1}"
            if is_secret(path[-1], value, [service or {}, keys])
            else f"{path[-1]}={_word(value)}"
            for (path, choices), value in zip(axes, combination)
            if len(choices) > 1 or count == 1
        ]
        variants[" ".join(words)] = keys
    if axes and len(variants) < count:
        raise HearthError("A list has the same value twice. Remove one.")
    return variants


def _axes(keys: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _axes(values.mapping(value), (*path, key))
        elif value == []:
            raise HearthError(f"{'.'.join((*path, key))} has no values. Give some, or remove it.")
        else:
            yield (*path, key), value if isinstance(value, list) else [value]


def _word(value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{_word(each)}" for key, each in value.items()) or "none"
    if isinstance(value, list):
        return ",".join(map(_word, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
