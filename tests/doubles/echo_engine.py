"""A far end for the router's tests: it reports the bytes that reached it, and streams at a set pace.

It stands in for no SGLang behaviour. The query string steers it, so that the body can be anything:
`wait` (seconds before the first byte), `tokens` and `gap` (a stream), `hold` (answer nothing until released), and
`crash` (close the connection unanswered).
"""

from __future__ import annotations

import hashlib
import json
import select
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class EchoEngine(ThreadingHTTPServer):
    request_queue_size = 256
    keeps_metrics = True

    def __init__(self, name: str = "echo") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name = name
        self.paths: list[str] = []
        self.held = threading.Semaphore(0)
        self.release = threading.Event()
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.release.set()
        self.shutdown()
        self.server_close()

    def route(self, **overrides: object) -> dict:
        return {
            "service": self.name,
            "release": f"{self.name}-r1",
            "port": self.server_port,
            "served_name": f"org/{self.name}",
            "context_length": 8192,
            "key": f"key-of-{self.name}",
            **overrides,
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: EchoEngine

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        if not self.server.keeps_metrics:
            self.send_error(404)
            return
        self._send(f'sglang:num_running_reqs{{model_name="{self.server.name}"}} 3\n', "text/plain; version=0.0.4")

    def do_POST(self) -> None:
        self.server.paths.append(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        options = {name: float(value) for name, value in parse_qsl(urlsplit(self.path).query)}
        time.sleep(options.get("wait", 0))
        with suppress(ConnectionError):
            if "crash" in options:
                self.close_connection = True
            elif "tokens" in options:
                self._stream(int(options["tokens"]), options.get("gap", 0), "hold" in options)
            elif "hold" not in options or self._hold():
                seen = {"engine": self.server.name, "path": self.path, "headers": dict(self.headers)}
                self._send(json.dumps({**seen, "sha256": hashlib.sha256(body).hexdigest()}), "application/json")

    def _hold(self) -> bool:
        """Wait to be released; False if the caller's connection closed first."""
        self.server.held.release()
        while not self.server.release.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                self.server.hung_up.set()
                return False
        return True

    def _stream(self, tokens: int, gap: float, hold: bool) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        started = time.monotonic()
        for number in range(tokens):
            time.sleep(max(0, started + number * gap - time.monotonic()))
            self._chunk(f"data: {json.dumps({'model': self.server.name, 'choices': []})}\n\n")
            if hold and not self._hold():
                return
        self._chunk("data: [DONE]\n\n")
        self._chunk("")

    def _chunk(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def _send(self, text: str, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
