"""A stand-in for the Hugging Face hub: serves the folders ROOT/org/name/ as model repositories.

    python3 hub.py --port 8090 --root DIR [--rate BYTES_PER_SECOND] [--fault truncate:*.safetensors:1]

    with Hub(root) as hub:
        make_model(root / "org/name", 1_000_000)
        hub.fault("corrupt", "*.safetensors", times=1)
        ... hub.url, hub.commit("org/name"), hub.requests

A repository's commit is a hash of its content, so editing the folder moves `main`. Earlier commits keep their file
lists, those of their files that did not change, and the weights that make_model replaced. Standard library only.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import random
import re
import ssl
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

# Any HTTP status is a fault too. The pattern is matched against a file's path, or "api:revision" and "api:tree".
FAULTS = ("truncate", "corrupt", "stall", "trickle", "overlong", "no-range", "wrong-range")
LARGE = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".h5", ".msgpack")
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 512,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "max_position_embeddings": 32768,
    "vocab_size": 256,
    "torch_dtype": "bfloat16",
}


def make_model(
    folder: str | Path, size: int = 100_000, shards: int = 2, seed: int = 0, config: dict[str, Any] | None = None
) -> Path:
    """Write a plausible model with about `size` bytes of weights, in well-formed safetensors files."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    each, weight_map = max(size // shards // 2, 1) * 2, {}
    for number in range(1, shards + 1):
        name = f"model-{number:05d}-of-{shards:05d}.safetensors" if shards > 1 else "model.safetensors"
        tensor = f"model.layers.{number - 1}.weight"
        header = json.dumps({tensor: {"dtype": "BF16", "shape": [each // 2], "data_offsets": [0, each]}}).encode()
        block = random.Random(f"{seed}/{number}").randbytes(min(each, 1_000_003))
        if (folder / name).exists():
            kept = _earlier(folder, hashlib.sha256((folder / name).read_bytes()).hexdigest())
            kept.write_bytes((folder / name).read_bytes())
        with open(folder / name, "wb") as stream:
            stream.write(len(header).to_bytes(8, "little") + header)
            for start in range(0, each, len(block)):
                stream.write(block[: each - start])
        weight_map[tensor] = name
    documents: dict[str, Any] = {
        "config.json": {**CONFIG, **(config or {})},
        "tokenizer.json": {"version": "1.0", "model": {"type": "BPE", "vocab": {}, "merges": []}},
        "tokenizer_config.json": {"chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}"},
    }
    if shards > 1:
        documents["model.safetensors.index.json"] = {
            "metadata": {"total_size": each * shards},
            "weight_map": weight_map,
        }
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=1))
    return folder


def _earlier(folder: Path, sha256: str) -> Path:
    """Where a weight file of an earlier commit is kept."""
    return folder.with_name(f".{folder.name}.{sha256}")


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    sent: int = 0  # bytes of a file's body


class Hub:
    """The server. Its switches are attributes, and may be changed while it runs."""

    def __init__(
        self,
        root: str | Path,
        host: str = "127.0.0.1",
        port: int = 0,
        rate: float = 0,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.root = Path(root)
        self.rate = rate  # bytes a second over all connections; 0 is no limit
        self.page_size = 1000
        self.cdn = ""  # the URL of another Hub on the same root, to which large files redirect
        self.plain_get_limit = 50_000_000_000  # larger files are served in ranges only, as by the real CDN
        self.gated: set[str] = set()
        self.tokens: dict[str, str] = {}  # token -> granted, unaccepted or unscoped
        self.extra_rows: list[dict[str, Any]] = []  # added to every file list
        self.requests: list[Request] = []
        self.closing = threading.Event()
        self._faults: list[list[Any]] = []
        self._rows: dict[tuple[Path, int, int], dict[str, Any]] = {}
        self._commits: dict[tuple[str, str], list[dict[str, Any]]] = {}
        self._lock = threading.Lock()
        self._free_at = 0.0
        self.server = _Server((host, port), _Handler)
        self.server.hub = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server.server_port}"

    def __enter__(self) -> Hub:
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_error: object) -> None:
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    def fault(self, kind: str | int, pattern: str = "*.safetensors", times: float = float("inf")) -> None:
        """Spoil the next `times` GETs that match."""
        if str(kind) not in FAULTS and not str(kind).isdigit():
            raise ValueError(f"{kind} is neither an HTTP status nor one of {', '.join(FAULTS)}")
        self._faults.append([str(kind), pattern, times])

    def heal(self) -> None:
        self._faults.clear()

    def take_fault(self, subject: str) -> str:
        with self._lock:
            for fault in self._faults:
                if fault[2] > 0 and fnmatch(subject, fault[1]):
                    fault[2] -= 1
                    return fault[0]
        return ""

    def commit(self, repo: str) -> str:
        """Where `main` is now."""
        folder = self.root / repo
        with self._lock:
            rows = [self._row(folder, path) for path in sorted(folder.rglob("*"))]
            commit = hashlib.sha1(json.dumps(rows).encode()).hexdigest()
            self._commits[repo, commit] = rows
        return commit

    def tree(self, repo: str, revision: str) -> tuple[str, list[dict[str, Any]] | None]:
        head = self.commit(repo)
        commit = head if revision == "main" else revision
        return commit, self._commits.get((repo, commit))

    def _row(self, folder: Path, path: Path) -> dict[str, Any]:
        name, found = path.relative_to(folder).as_posix(), path.stat()
        if path.is_dir():
            return {"type": "directory", "oid": hashlib.sha1(name.encode()).hexdigest(), "size": 0, "path": name}
        key = (path, found.st_size, found.st_mtime_ns)
        if key not in self._rows:
            row: dict[str, Any] = {"type": "file", "size": found.st_size, "path": name}
            if name.endswith(LARGE) or found.st_size > 10_000_000:
                hasher = hashlib.sha256()
                with open(path, "rb") as stream:
                    while block := stream.read(1 << 20):
                        hasher.update(block)
                oid = hasher.hexdigest()
                blob = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {found.st_size}\n".encode()
                row["lfs"] = {"oid": oid, "size": found.st_size, "pointerSize": len(blob)}
            else:
                blob = path.read_bytes()
            self._rows[key] = {**row, "oid": hashlib.sha1(b"blob %d\0" % len(blob) + blob).hexdigest()}
        return self._rows[key]

    def pace(self, count: int) -> None:
        if self.rate:
            with self._lock:
                self._free_at = max(self._free_at, time.monotonic() - 0.05) + count / self.rate
                pause = self._free_at - time.monotonic()
            self.closing.wait(max(pause, 0))


class _Server(ThreadingHTTPServer):
    hub: Hub
    request_queue_size = 128

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], (ConnectionError, ssl.SSLError)):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, *_args: Any) -> None:
        pass

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        hub, url = self.server.hub, urlsplit(self.path)
        self.record = Request(self.command, self.path, dict(self.headers))
        hub.requests.append(self.record)
        self.query = parse_qs(url.query)
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?/?", url.path)
        match = api or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", url.path)
        if not match:
            return self._error(404, "", "Sorry, we can't find the page you are looking for.")
        repo, revision = match[1], unquote(match[3] or "main") if api else unquote(match[2])
        subject = f"api:{match[2] or 'revision'}" if api else unquote(match[3])
        fault = hub.take_fault(subject) if self.command == "GET" else ""
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if fault.isdigit():
            return self._error(int(fault), "", "Injected fault")
        if api and fault == "stall":
            hub.closing.wait()
            return None
        if token and hub.tokens and token not in hub.tokens:
            return self._error(401, "", "Invalid credentials in Authorization header")
        if ".." in repo or not (hub.root / repo).is_dir():
            if token:
                return self._error(404, "RepoNotFound", "Repository not found")
            return self._error(401, "", "Invalid username or password.")
        commit, rows = hub.tree(repo, revision)
        if rows is None:
            return self._error(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        if subject == "api:tree":
            return self._tree(url.path, rows + hub.extra_rows)
        if api:
            siblings = [{"rfilename": row["path"]} for row in rows if row["type"] == "file"]
            gated = "auto" if repo in hub.gated else False
            return self._json({"id": repo, "sha": commit, "private": False, "gated": gated, "siblings": siblings})
        if repo in hub.gated and hub.tokens.get(token) != "granted":
            return self._refuse(repo, hub.tokens.get(token))
        row = next((row for row in rows if row["path"] == subject and row["type"] == "file"), None)
        path = hub.root / repo / subject
        if row and row not in (hub.tree(repo, "main")[1] or []):
            path = _earlier(hub.root / repo, row.get("lfs", row)["oid"])
        if row is None or not path.exists():
            return self._error(404, "EntryNotFound", "Entry not found")
        return self._file(repo, commit, row, path, fault)

    def _refuse(self, repo: str, standing: str | None) -> None:
        if standing == "unscoped":
            words = "Please enable access to public gated repositories in your fine-grained token settings"
            self._error(403, "", f"{words} to view this repository.")
        elif standing == "unaccepted":
            self._error(
                403, "GatedRepo", f"Access to model {repo} is restricted and you are not in the authorized list."
            )
        else:
            self._error(401, "GatedRepo", f"Access to model {repo} is restricted. Please log in.")

    def _tree(self, path: str, rows: list[dict[str, Any]]) -> None:
        hub, recursive = self.server.hub, self.query.get("recursive", ["false"])[0].lower()
        if recursive not in ("true", "1"):
            rows = [row for row in rows if "/" not in row["path"]]
        start = int(self.query.get("cursor", ["0"])[0])
        end, headers = start + hub.page_size, {}
        if end < len(rows):
            base = f"{urlsplit(hub.url).scheme}://{self.headers['Host']}"
            headers["Link"] = f'<{base}{path}?recursive={recursive}&cursor={end}>; rel="next"'
        self._json(rows[start:end], headers=headers)

    def _file(self, repo: str, commit: str, row: dict[str, Any], path: Path, fault: str) -> None:
        hub, size = self.server.hub, row["size"]
        etag = f'"{row.get("lfs", row)["oid"]}"'
        headers = {"X-Repo-Commit": commit, "Accept-Ranges": "bytes"}
        if hub.cdn and "lfs" in row:
            target = f"{hub.cdn}/{repo}/resolve/main/{quote(row['path'])}?Signature=signed"
            return self._head(302, 0, {**headers, "Location": target, "X-Linked-Etag": etag, "X-Linked-Size": size})
        headers.update({"ETag": etag, "Content-Type": "application/octet-stream"})
        asked = None if fault == "no-range" else re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        start, end = (int(asked[1]), min(int(asked[2] or size) + 1, size)) if asked else (0, size)
        if asked and start >= size:
            return self._error(416, "", "Range not satisfiable")
        if self.command == "GET" and end - start > hub.plain_get_limit:
            return self._error(400, "", "Too large for one request")
        if asked:
            start -= 1 if fault == "wrong-range" else 0
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        padding = b"padding" if fault == "overlong" else b""
        self._head(206 if asked else 200, end - start + len(padding), headers)
        if self.command == "GET":
            self._send(path, start, end, fault)
            self.wfile.write(padding)
        return None

    def _send(self, path: Path, start: int, end: int, fault: str) -> None:
        hub = self.server.hub
        if fault in ("truncate", "stall"):
            end, self.close_connection = start + (end - start) // 2, True
        with open(path, "rb") as stream:
            if fault == "corrupt":
                stream.seek(start)
                self.wfile.write(bytes([stream.read(1)[0] ^ 0xFF]))
                start += 1
            while start < end and not hub.closing.is_set():
                step = 1 if fault == "trickle" else max(int(hub.rate / 100), 1024) if hub.rate else 1 << 24
                count = min(step, end - start)
                hub.pace(count)
                self.record.sent += count
                self.connection.sendfile(stream, start, count)
                start += count
                if fault == "trickle":
                    hub.closing.wait(0.02)
        if fault == "stall":
            hub.closing.wait()

    def _error(self, status: int, code: str, message: str) -> None:
        self._json({"error": message}, status, {"X-Error-Message": message, **({"X-Error-Code": code} if code else {})})

    def _json(self, value: Any, status: int = 200, headers: dict[str, Any] | None = None) -> None:
        body = json.dumps(value).encode()
        self._head(status, len(body), {"Content-Type": "application/json", **(headers or {})})
        if self.command == "GET":
            self.wfile.write(body)

    def _head(self, status: int, length: int, headers: dict[str, Any]) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", required=True, type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="0 takes a free one; the URL is printed")
    parser.add_argument("--rate", "--throttle", type=float, default=0, help="bytes a second over all connections")
    parser.add_argument("--page-size", type=int, default=1000)
    parser.add_argument("--cdn", default="", help="another hub's URL, to which large files redirect")
    parser.add_argument("--fault", action="append", default=[], metavar="KIND[:PATTERN[:TIMES]]", help=str(FAULTS))
    parser.add_argument("--gated", action="append", default=[], metavar="REPO")
    parser.add_argument("--token", action="append", default=[], metavar="TOKEN[=unaccepted|unscoped]")
    parser.add_argument("--make", action="append", default=[], metavar="REPO[=BYTES]", help="write a model first")
    args = parser.parse_args()
    for repo, _, size in (text.partition("=") for text in args.make):
        make_model(args.root / repo, int(size or 100_000))
    hub = Hub(args.root, args.host, args.port, args.rate)
    hub.page_size, hub.cdn, hub.gated = args.page_size, args.cdn, set(args.gated)
    hub.tokens = {token: standing or "granted" for token, _, standing in (text.partition("=") for text in args.token)}
    for text in args.fault:
        parts = re.fullmatch(r"([^:]+)(?::(.+?))?(?::(\d+))?", text) or parser.error(f"bad fault: {text}")
        hub.fault(parts[1], parts[2] or "*.safetensors", float(parts[3] or "inf"))
    for folder in args.root.glob("*/*/"):
        hub.commit(folder.relative_to(args.root).as_posix())  # hash now, not during the first request
    print(hub.url, flush=True)
    with suppress(KeyboardInterrupt):
        hub.server.serve_forever()


if __name__ == "__main__":
    main()
