"""From an inventory and recipes to what a host should run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from ...module_utils.base.errors import HearthError
from ...module_utils.model.specs import AdoptSpec, ServiceSpec, Wanted
from . import adapters, cache, gates, kinds, names, placement, secrets, service, values, written_out
from .adopt import adopted
from .problems import Problems
from .service import Site
from .supply import Supply
from .variables import Variables

__all__ = ["Site", "inventory_folders", "resolve", "site_of", "wanted_from_vars", "written_out_from_vars"]


def wanted_from_vars(task_vars: Mapping[str, Any], templar: Any, pinned: Mapping[str, str] | None = None) -> Wanted:
    """What one host should run. Raises one HearthError that lists every problem."""
    problems = Problems()
    variables = Variables(task_vars, templar, problems)
    return resolve(variables.read(), site_of(task_vars, variables, pinned), problems)


def written_out_from_vars(task_vars: Mapping[str, Any], templar: Any, wanted: Wanted) -> list[dict[str, Any]]:
    """Each of the wanted services whose `args` is a command, as one would write it by hand."""
    problems = Problems()
    reader = Variables(task_vars, templar, problems)
    variables, site = reader.read(), site_of(task_vars, reader)
    search = _recipe_folders(variables, site, problems)
    entries = _entries(variables, "sglang_services", "service", problems)
    checked = {spec["name"] for spec in wanted["services"]}
    stacks = [service.stack(name, entry, site, search, own) for name, entry, own in entries if name in checked]
    return [written_out.entry(layers[-1]) for layers in stacks if layers and layers[-1].pasted]


def inventory_folders(task_vars: Mapping[str, Any]) -> list[Path]:
    """Those given with -i. Ansible reads every file in them as an inventory."""
    return [path for source in task_vars.get("ansible_inventory_sources") or () if (path := Path(source)).is_dir()]


def site_of(task_vars: Mapping[str, Any], variables: Variables, pinned: Mapping[str, str] | None = None) -> Site:
    given = inventory_folders(task_vars)
    beside = [folder.absolute().parent for folder in given]
    places = [task_vars.get("inventory_dir"), *given, task_vars.get("playbook_dir"), *beside]
    folders = list(dict.fromkeys(Path(place) for place in places if place))
    return Site(str(task_vars.get("inventory_hostname", "")), folders, variables.node_address, pinned or {})


def resolve(variables: Mapping[str, Any], site: Site | None = None, problems: Problems | None = None) -> Wanted:
    """The same from plain values, without Ansible. It reads recipes and the files that they name, and nothing else."""
    site, problems = site or Site(), problems or Problems()
    services, supplies = _services(variables, site, problems)
    adopt: list[AdoptSpec] = [
        adopted(name, entry, own) for name, entry, own in _entries(variables, "sglang_adopt", "adopted", problems)
    ]
    idle: placement.Gpus = []
    with problems.at("sglang_idle_gpus"):
        idle = placement.gpus(variables.get("sglang_idle_gpus"))
        if idle == "all":
            idle = []
            raise HearthError("It cannot be all. List the GPUs that must stay empty.")

    started = [spec for spec in services if spec["state"] == "started"]  # a parked one claims no card and no alias
    owners = [placement.Owner("sglang_idle_gpus", idle)]
    for spec in started:
        owners.append(placement.Owner(f"service {spec['name']}", spec["gpus"], spec["name"], spec["gpu_share"]))
    placement.check_owners(owners, problems)
    placement.check_owners([placement.Owner(f"adopted {spec['name']}", spec["gpus"]) for spec in adopt], problems)
    names.check_aliases([(f"service {spec['name']}", spec["aliases"]) for spec in started], problems)
    names.check_aliases([(f"adopted {spec['name']}", spec["aliases"]) for spec in adopt], problems)
    problems.hide(())
    problems.raise_errors(site.host)
    wanted = {
        "services": sorted(services, key=lambda spec: spec["name"]),
        "adopt": sorted(adopt, key=lambda spec: spec["name"]),
        "idle_gpus": idle,
        "notes": sorted(problems.notes),
        "supplied": dict(sorted(each for supply in supplies for each in supply.used.items())),
        "supply_notes": sorted(note for supply in supplies for note in supply.notes()),
    }
    return cast(Wanted, json.loads(json.dumps(wanted)))


def _services(variables: Mapping[str, Any], site: Site, problems: Problems) -> tuple[list[ServiceSpec], list[Supply]]:
    search = _recipe_folders(variables, site, problems)
    budgets = {}
    for key, variable in cache.BUDGETS.items():
        with problems.at(variable):
            if variables.get(variable) not in (None, "") and (size := values.gigabytes(variables[variable])):
                budgets[key] = size

    built, claims = [], []
    for name, entry, own in _entries(variables, "sglang_services", "service", problems):
        nodes: list[str] = []
        with own.at("nodes"):
            nodes = placement.nodes(_peek(entry, "nodes"), site.address_of)
        if nodes and site.host not in nodes:
            continue
        layers = service.stack(name, entry, site, search, own)
        if layers is None:
            continue
        spec, check = service.build(name, layers, nodes, site)
        built.append((spec, layers, check))
        asked = cache.request(layers)
        # Only a stated kind gives up its share, since losing one makes another release.
        generates = kinds.stated(layers) in (None, "chat")
        if asked is None and spec["device"] == "cuda" and "host_memory_gb" in budgets and generates:
            asked = {}
        if isinstance(asked, dict):
            cache.restore_radix_cache(layers, spec)
            claims.append(cache.Claim(spec, asked, own))
        elif stray := [flag for flag in spec["args"] if flag.startswith("hicache-")]:
            own.note(f"args.{stray[0]}", "It has no effect while the cache is off. Set `cache: true`.")
    cache.divide(claims, budgets, problems)

    for spec, layers, check in built:
        adapter_names = adapters.settle(spec, check.stated_version, layers[-1].problems)
        spec["args"], spec["env"] = dict(sorted(spec["args"].items())), dict(sorted(spec["env"].items()))
        spec["gates"] = gates.merge(layers, spec, adapter_names)
        check.report(spec, layers[-1].problems)
        secrets.take_out(spec, layers)
    problems.hide(text for _spec, layers, _check in built for text in secrets.written_texts([it.data for it in layers]))
    return [spec for spec, _layers, _check in built], [layers[-1].supply for _spec, layers, _check in built]


def _recipe_folders(variables: Mapping[str, Any], site: Site, problems: Problems) -> Sequence[Path]:
    search = []
    for item in values.items(variables.get("sglang_recipe_paths")):
        with problems.at("sglang_recipe_paths"):
            path = Path(values.text(item)).expanduser()
            candidates = [path] if path.is_absolute() else [folder / path for folder in site.folders]
            if not any(folder.is_dir() for folder in candidates):
                raise HearthError(f"{path} is not a folder. Give one, absolute or relative to the inventory.")
            search += candidates
    return [*search, *(folder / "recipes" for folder in site.folders)]


def _entries(
    variables: Mapping[str, Any], variable: str, word: str, problems: Problems
) -> Iterator[tuple[str, dict[str, Any], Problems]]:
    """Each entry of a list, with its name and a place for its problems."""
    entries = variables.get(variable)
    if entries not in (None, "", {}) and not isinstance(entries, list):
        problems.error(variable, "It must be a list. Start each entry with `- name: ...`.")
        return
    seen = set()
    for number, entry in enumerate(entries or (), start=1):
        name, own = f"#{number}", problems.about(f"{word} #{number}")
        if not isinstance(entry, dict):
            own.error("", "It must be a mapping. Start it with `- name: ...`, and indent its other keys.")
            continue
        written = _peek(entry, "name")
        with own.at("name"):
            if written is None:
                raise HearthError("It is missing. Give the entry a name, as `name: primary`.")
            name = names.service_name(written)
            own = problems.about(f"{word} {name}")
        if name in seen:
            own.error("name", f"Two entries of {variable} have this name. Rename one.")
        seen.add(name)
        yield name, entry, own


def _peek(entry: dict[str, Any], key: str) -> Any:
    """A key that is needed before the entry's keys are checked."""
    return next((value for written, value in values.mapping(entry).items() if values.snake(written) == key), None)
