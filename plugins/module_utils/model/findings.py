"""Making findings."""

from __future__ import annotations

from .specs import Finding


def error(code: str, message: str) -> Finding:
    return {"level": "error", "code": code, "message": message}


def warning(code: str, message: str) -> Finding:
    return {"level": "warning", "code": code, "message": message}


def info(code: str, message: str) -> Finding:
    return {"level": "info", "code": code, "message": message}
