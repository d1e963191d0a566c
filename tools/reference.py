"""Write the reference's tables, and each role's README and metadata, from the specs, playbooks and recipes.

`make docs` runs this. In a page, it replaces what stands between `<!-- make docs: NAME -->` and `<!-- end -->`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from .checkout import ROOT

HOST_WIDE = "plugins/plugin_utils/variables.yml"
SERVICE_SPEC = ROOT / "roles/sglang_service/meta/argument_specs.yml"
ON_THE_SERVICES_PAGE = ("sglang_services", "sglang_adopt")
NOTICE = "Written by `make docs` from meta/argument_specs.yml. Edit that, not this file."
_BLOCK = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
Options = Mapping[str, Mapping[str, Any]]


def entry_points(path: Path) -> dict[str, dict[str, Any]]:
    specs: dict[str, dict[str, Any]] = yaml.safe_load(path.read_text())["argument_specs"]
    return specs


def options(path: Path) -> Options:
    """The options of all of a role's entry points, of which `main` is written first."""
    found: dict[str, Mapping[str, Any]] = {}
    for spec in entry_points(path).values():
        for name, option in spec.get("options", {}).items():
            found.setdefault(name, option)
    return found


def markdown(description: str | list[str]) -> str:
    """A description in Ansible's markup, on one line."""
    text = " ".join((description if isinstance(description, str) else " ".join(description)).split())
    pieces = re.split(r"\b(RV|[BCEIMOUV])\(((?:[^()\\]|\\.)*)\)", text)
    forms = {"B": "**{}**", "I": "*{}*", "U": "<{}>"}
    result = _plain(pieces[0])
    for kind, inner, after in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        result += forms.get(kind, "`{}`").format(re.sub(r"\\([()])", r"\1", inner)) + _plain(after)
    return result


def _plain(text: str) -> str:
    parts = text.split("`")
    parts[::2] = [part.replace("<", "&lt;") for part in parts[::2]]
    return "`".join(parts)


def _value(value: object) -> str:
    return f"`{value if isinstance(value, str) and value else json.dumps(value)}`"


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(columns: Sequence[str], lines: Iterable[str]) -> str:
    return "\n".join([_row(columns), _row(["---"] * len(columns)), *lines]) + "\n"


def rows(specs: Options, prefix: str = "") -> Iterator[str]:
    for name, option in specs.items():
        kind = option.get("type", "str") + (f" of {option['elements']}" if "elements" in option else "")
        default = _value(option["default"]) if option.get("default") is not None else ""
        meaning = markdown(option.get("description", ""))
        if "choices" in option:
            meaning += f" One of {', '.join(map(_value, option['choices']))}."
        yield _row([f"`{prefix}{name}`", kind, "required" if option.get("required") else default, meaning])
        if name not in ON_THE_SERVICES_PAGE:
            yield from rows(option.get("options") or {}, f"{prefix}{name}{'[]' if kind.startswith('list') else ''}.")


def _options_table(heading: str, specs: Options) -> str:
    return _table([heading, "type", "default", "meaning"], rows(specs))


def _sentence(text: str) -> str:
    return markdown(text).rstrip(".") + "."


def role_specs() -> dict[str, Path]:
    return {path.parts[-3]: path for path in sorted(ROOT.glob("roles/*/meta/argument_specs.yml"))}


def variable_specs() -> dict[str, Path]:
    """Every file that describes variables, under its heading on the page of variables."""
    specs = {"Host": ROOT / HOST_WIDE}
    for path in sorted(ROOT.glob("plugins/plugin_utils/*/variables.yml")):
        specs[f"Playbook `{path.parent.name}`"] = path
    for role, path in role_specs().items():
        specs[f"Role `{role}`"] = path
    return specs


def variables() -> str:
    sections = []
    for title, path in variable_specs().items():
        own = dict(options(path))
        if title != "Host":  # some roles repeat the host's folders
            own = {name: option for name, option in own.items() if not name.startswith("hearth_")}
        summary = _sentence(entry_points(path)["main"]["short_description"])
        sections.append(f"## {title}\n\n{summary}\n\n{_options_table('variable', own)}")
    return "\n".join(sections)


def service_keys() -> str:
    return _options_table("key", options(SERVICE_SPEC)["sglang_services"]["options"])


def adopted_keys() -> str:
    return _options_table("key", options(SERVICE_SPEC)["sglang_adopt"]["options"])


def playbooks() -> str:
    """A playbook is described by the comment at its top, and its own variables begin with its name."""
    known = [name for path in variable_specs().values() for name in options(path)]
    lines = []
    for path in sorted(ROOT.glob("playbooks/*.yml")):
        text = path.read_text()
        comment = re.match(r"---\n# (.*)", text)
        purpose = comment[1] if comment else _sentence(yaml.safe_load(text)[0]["name"])
        own = [f"`{name}`" for name in known if name.startswith((f"{path.stem}_", f"promote_{path.stem}_"))]
        lines.append(_row([f"`hearth.sglang.{path.stem}`", purpose, ", ".join(own)]))
    return _table(["playbook", "what it does", "its own variables"], lines)


def recipes() -> str:
    lines = []
    for path in sorted(ROOT.glob("recipes/*.yml")):
        recipe = yaml.safe_load(path.read_text())
        engine, model = recipe["engine"], _value(recipe["model"])
        source = "an image" if "image" in engine else engine.get("version") or f"git, {engine['ref']}"
        lines.append(_row([f"[`{path.stem}`](../../recipes/{path.name})", recipe["description"], model, str(source)]))
    return _table(["recipe", "what it serves", "model", "engine"], lines)


def _entry_rows(spec: Path) -> Iterator[list[str]]:
    for name, entry in entry_points(spec).items():
        yield [f"`{name}`", _sentence(entry["short_description"])]


def roles() -> str:
    lines = []
    for role, spec in role_specs().items():
        for cells in _entry_rows(spec):
            lines.append(_row([f"[`{role}`](../../roles/{role}/README.md)", *cells]))
    return _table(["role", "`tasks_from`", "what it does"], lines)


def role_readme(role: str, spec: Path) -> str:
    main = entry_points(spec)["main"]
    parts = [
        f"# hearth.sglang.{role}\n",
        f"<!-- {NOTICE} -->\n",
        f"{_sentence(main['short_description'])} {markdown(main.get('description', ''))}".strip() + "\n",
        "[The roles](../../docs/reference/roles.md) says how to use it in a play of your own.\n",
        _table(["`tasks_from`", "what it does"], map(_row, _entry_rows(spec))),
        "## Variables\n",
        _options_table("variable", options(spec)),
    ]
    if spec == SERVICE_SPEC:
        parts.append("[Services](../../docs/reference/services.md) has the keys of a service.\n")
    return "\n".join(parts)


def role_metadata(spec: Path) -> str:
    galaxy = yaml.safe_load((ROOT / "galaxy.yml").read_text())
    about = {
        "description": entry_points(spec)["main"]["short_description"],
        "author": galaxy["authors"][0],
        "license": galaxy["license"][0],
        "standalone": False,
    }
    return f"---\n# {NOTICE}\n" + yaml.safe_dump({"galaxy_info": about}, sort_keys=False, width=120)


BLOCKS = {block.__name__: block for block in (variables, service_keys, adopted_keys, playbooks, recipes, roles)}


def files() -> dict[Path, str]:
    written = {}
    for page in sorted(ROOT.glob("docs/reference/*.md")):
        text, blocks = _BLOCK.subn(lambda found: f"{found[1]}\n{BLOCKS[found[2]]()}\n{found[3]}", page.read_text())
        if blocks:
            written[page] = text
    for role, spec in role_specs().items():
        written[ROOT / "roles" / role / "README.md"] = role_readme(role, spec)
        written[spec.with_name("main.yml")] = role_metadata(spec)
    return written


if __name__ == "__main__":
    for target, content in files().items():
        target.write_text(content)
