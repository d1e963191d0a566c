"""SGLang's flags in one spelling, with values of one type."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from ...module_utils.base.errors import HearthError
from . import values

SYNONYMS = {
    "tp": "tp-size",
    "tensor-parallel-size": "tp-size",
    "pp": "pp-size",
    "pipeline-parallel-size": "pp-size",
    "dp": "dp-size",
    "data-parallel-size": "dp-size",
    "ep": "ep-size",
    "expert-parallel-size": "ep-size",
    "model": "model-path",
    "speculative-draft-model": "speculative-draft-model-path",
    "enable-hicache": "enable-hierarchical-cache",
    "nccl-init-addr": "dist-init-addr",
}
# SGLang's help gives no types. These are the flags that sums are made from, or that are often mistyped.
COUNTS = frozenset(
    (
        *("tp-size", "pp-size", "dp-size", "ep-size", "nnodes", "max-running-requests", "max-mamba-cache-size"),
        *("page-size", "speculative-eagle-topk", "speculative-num-draft-tokens", "tokenizer-worker-num"),
    )
)
WHOLE = frozenset(("hicache-size", "max-queued-requests", "speculative-num-steps", "node-rank"))
TOKEN_COUNTS = frozenset(("context-length", "max-total-tokens", "max-prefill-tokens", "chunked-prefill-size"))
NUMBERS = frozenset(("hicache-ratio", "watchdog-timeout", "soft-watchdog-timeout", "schedule-conservativeness"))
NUMERIC = COUNTS | WHOLE | TOKEN_COUNTS | NUMBERS | {"mem-fraction-static"}
_TEXT = re.compile(r".*-(version|name|path|dir|file|revision|prefix|key|template)|revision")
_UNITS = {"k": 10**3, "M": 10**6, "Ki": 2**10, "Mi": 2**20}


def flag_name(written: str) -> str:
    name = written.strip().lstrip("-").lower().replace("_", "-")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise HearthError("This is not a flag's name. Write `flag: value`, with a space after the colon.")
    return SYNONYMS.get(name, name)


def flag_value(flag: str, value: Any, takes: str | None) -> Any:
    """`takes` is "none", "one" or "many" where the engine's help is known. False and None mean: leave the flag out."""
    if value is None:
        return None
    if takes == "none":
        return values.boolean(value)
    if flag in COUNTS or flag in WHOLE:
        return values.whole(value, least=1 if flag in COUNTS else 0)
    if flag in TOKEN_COUNTS:
        return _token_count(value, least=-1 if flag == "chunked-prefill-size" else 1)
    if flag in NUMBERS:
        return values.number(value)
    if flag == "mem-fraction-static":
        if not 0 < values.number(value) <= 1:
            raise HearthError(f"It is {value}. Write a fraction between 0 and 1, as 0.85.")
        return values.number(value)
    if isinstance(value, bool) and takes == "one":
        raise HearthError(
            "This flag takes a value, and YAML read a boolean (yes, no, on, off, true or false). "
            "Put the word in quotes, or write null to leave the flag out."
        )
    if takes is None and str(value).lower() in ("true", "false", "yes", "no"):
        return values.boolean(value)
    if takes == "many" and isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = _from_json(value)
    if takes == "many" and not isinstance(value, (dict, list)):
        value = values.words(value) if re.fullmatch(r"[0-9, ]+", str(value)) else [value]
    if isinstance(value, list) and takes == "one":
        return json.dumps(values.json_value(value), separators=(",", ":"))
    if isinstance(value, list):
        return [_word(flag, item) for item in value]
    return _word(flag, value)


def _word(flag: str, value: Any) -> Any:
    if isinstance(value, (dict, list)):
        return values.json_value(value)
    if isinstance(value, float) and not _TEXT.fullmatch(flag):
        return values.number(value)
    word = values.text(value)
    if _TEXT.fullmatch(flag):
        return word
    values.refuse_ambiguous(value)
    return values.number(word) if values.NUMBER.fullmatch(word) else word


def _from_json(written: str) -> Any:
    try:
        return json.loads(written)
    except ValueError as error:
        raise HearthError(f"It is not valid JSON ({error}). Write it as a YAML mapping, without quotes.") from error


def _token_count(value: Any, least: int) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(Ki|Mi|k|K|M)", str(value).strip())
    if match and match[2] == "K":
        thousands, kibi = (int(Decimal(match[1]) * size) for size in (1000, 1024))
        raise HearthError(f"{value} is ambiguous. Write {thousands} or {kibi}.")
    return values.whole(int(Decimal(match[1]) * _UNITS[match[2]]) if match else value, least)
