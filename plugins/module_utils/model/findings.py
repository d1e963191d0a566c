"""Making findings, and picking out those that stop a run."""

from __future__ import annotations

from collections.abc import Iterable

from .specs import Finding


def error(code: str, message: str) -> Finding:
    return {"level": "error", "code": code, "message": message}


def errors_in(findings: Iterable[Finding]) -> list[str]:
    return [finding["message"] for finding in findings if finding["level"] == "error"]


def warning(code: str, message: str) -> Finding:
    return {"level": "warning", "code": code, "message": message}


def info(code: str, message: str) -> Finding:
    return {"level": "info", "code": code, "message": message}
