"""Finding recipes, and following `extends`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...module_utils.base.errors import HearthError
from ...module_utils.base.spelling import suggest
from . import values
from .layers import HINTS, RECIPE_KEYS, SERVICE_KEYS, Layer
from .problems import Problems
from .source import find_file, load_yaml, read_text
from .supply import Supply, recipe_file

FORMAT = 1
SHIPPED = Path(__file__).resolve().parents[3] / "recipes"
SUFFIXES = (".yml", ".yaml")
_HINTS = {**HINTS, **dict.fromkeys(SERVICE_KEYS, "It belongs to the service, in the inventory.")}
_HINTS["recipe"] = "Did you mean extends?"


def recipe_name(reference: str) -> str:
    path = Path(reference)
    return path.stem if path.suffix in SUFFIXES else path.name


def chain(
    reference: str, search: Sequence[Path], folders: Sequence[Path], problems: Problems, supply: Supply
) -> list[Layer]:
    """A recipe's layers, oldest ancestor first. `search` holds recipes by name, `folders` those named by path."""
    layers: list[Layer] = []
    seen: list[Path] = []
    named = recipe_name(reference)
    while True:
        is_pinned = bool(supply.pinned(recipe_file(named, f"{recipe_name(reference)}.yml")))
        path = _find(reference, [*search, SHIPPED], folders, seen, is_pinned)
        seen.append(path)
        own = problems.about(f"{problems.subject}, recipe {path.stem}")
        shipped_for = named if path.parent == SHIPPED else None
        document = load_yaml(path, _shipped_text(path, named, supply) if shipped_for else None)
        if not isinstance(document, dict):
            raise HearthError(f"{path} is not a recipe. A recipe is a mapping that starts with `format: {FORMAT}`.")
        _check_format(document, path)
        data = values.fields(document, RECIPE_KEYS, own, hints=_HINTS)
        layers.insert(
            0, Layer(data, [path.parent, *folders], own, is_recipe=True, supply=supply, shipped_for=shipped_for)
        )
        if data.get("extends") is None:
            _note_status(layers, seen[0].stem, problems)
            return layers
        reference, folders = values.text(data["extends"]), [path.parent, *folders]
        search = [*search, path.parent]


def _shipped_text(path: Path, named: str, supply: Supply) -> str:
    """As the service first used it. A safety fix brings the files that belong to it."""

    def meaning(text: str) -> object:
        return {key: value for key, value in load_yaml(path, text).items() if key not in ("description", "status")}

    what = recipe_file(named, path.name)
    text = supply.take(what, read_text(path) if path.is_file() else "", meaning)
    if supply.has_fixed(what):
        for each in SHIPPED.rglob("*"):
            supply.unpin(recipe_file(named, str(each.relative_to(SHIPPED))))
    return text


def _find(
    reference: str, search: Sequence[Path], folders: Sequence[Path], seen: Sequence[Path], is_pinned: bool
) -> Path:
    """A recipe may extend the one that it hides, so a file already in the chain is passed over."""
    if "/" in reference:
        candidates = [find_file(reference + suffix, folders) for suffix in ("", *SUFFIXES)]
    else:
        names = [recipe_name(reference) + suffix for suffix in SUFFIXES]
        candidates = [find_file(name, [folder]) for folder in search for name in names]
        if is_pinned:  # it may no longer be shipped
            candidates.append(SHIPPED / names[0])
    found = [path.resolve() for path in candidates if path]
    for path in found:
        if path not in seen:
            return path
    if found:
        circle = " -> ".join(path.stem for path in (*seen, found[0]))
        raise HearthError(f"Recipes extend one another in a circle: {circle}. Remove one `extends`.")
    known = {path.stem for folder in search for suffix in SUFFIXES for path in folder.glob(f"*{suffix}")}
    if "/" in reference and not reference.endswith(SUFFIXES):
        raise HearthError(f"There is no recipe {reference}. If that is a model, write `model:` in place of `recipe:`.")
    raise HearthError(f"There is no recipe {reference}. {suggest(recipe_name(reference), known)}")


def _check_format(document: dict[str, Any], path: Path) -> None:
    try:
        version = values.whole(document.get("format", FORMAT), least=1)
    except HearthError as error:
        raise HearthError(f"The format of {path} is wrong. Write `format: {FORMAT}`.") from error
    if version > FORMAT:
        raise HearthError(f"{path} has format {version}, and this hearth.sglang reads {FORMAT}. Upgrade it.")


def _note_status(layers: Sequence[Layer], name: str, problems: Problems) -> None:
    layer = next((layer for layer in reversed(layers) if layer.data.get("status") is not None), None)
    if layer is None:
        return
    with layer.problems.at("status"):
        status = layer.data["status"]
        if not isinstance(status, dict):
            status = {"tested": values.choice(status, ("tested", "untested")) == "tested"}
        status = values.fields(status, ("tested", "ran", "reported_by", "reported"), layer.problems, "status")
        if not values.boolean(status.get("tested", False)):
            message = f"Recipe {name} has not run on hardware as it is written, so rely on its gates."
            if status.get("ran"):
                message += f" {values.text(status['ran'])}"
            if status.get("reported_by"):
                message += f" The values under its `status.reported` were run by {values.text(status['reported_by'])}."
            problems.note("", message)
