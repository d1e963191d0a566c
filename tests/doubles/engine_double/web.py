"""The double's HTTP server."""

from __future__ import annotations

import hashlib
import json
import os
import select
import socket
import socketserver
import time
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import access, faults, pooling, scoring, sleep, vocabulary, words
from .chat import Chat, Completion, Event, score
from .core import Engine, Refusal, log
from .messages import Messages
from .responses import Responses

_APIS = {
    "/v1/chat/completions": Chat,
    "/v1/completions": Completion,
    "/v1/responses": Responses,
    "/v1/messages": Messages,
}
_HEALTH = ("/health", "/health_generate", "/ready")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.address_family = socket.AF_INET6 if ":" in engine.settings["host"] else socket.AF_INET
        super().__init__((engine.settings["host"], engine.settings["port"]), Handler)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self) -> None:
        path, engine = self.path.partition("?")[0], self.server.engine
        raw = self._read_body()
        try:
            if refusal := access.refusal(path, self.headers.get("Authorization"), engine.settings):
                self._send(refusal, {"error": "Unauthorized"})
            elif (path == "/generate" and "like_vllm" not in engine.faults) or (
                self.command == "POST" and path in {*_APIS, *pooling.ROUTES} and not engine.settings["node_rank"]
            ):
                self._generate(path, raw)
            else:
                self._send(*self._describe(path, raw))
        except (Refusal, ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
            status, message = (error.status, str(error)) if isinstance(error, Refusal) else (400, repr(error))
            body = {"message": message, "type": "BadRequestError", "param": None, "code": status}
            self._send(status, {"error": body} if path == "/v1/responses" else {"object": "error", **body})

    do_POST = do_GET

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _describe(self, path: str, raw: bytes) -> tuple[int, Any]:
        engine = self.server.engine
        if path == "/double/faults":
            if raw:
                asked = json.loads(raw)
                engine.faults = faults.checked(asked["faults"] if isinstance(asked, dict) else asked)
            return 200, {"faults": sorted(engine.faults)}
        if path == "/double/state":
            seen = {"argv": engine.argv, "pid": os.getpid(), "last_body_sha256": engine.last_body_sha256}
            return 200, {**seen, **engine.counts, "faults": sorted(engine.faults), "draining": engine.draining}
        if path in sleep.ROUTES:
            return sleep.command(engine, path, json.loads(raw or "{}"))
        if path in _HEALTH:
            sleep.generate(engine)
            return 200 if engine.ready and not engine.draining and "unready" not in engine.faults else 503, ""
        if engine.settings["node_rank"] or ("like_vllm" in engine.faults and not path.startswith("/v1/")):
            return 404, {"detail": "Not Found"}
        if path in ("/tokenize", "/v1/tokenize"):
            body = json.loads(raw)
            engine.last_body_sha256 = hashlib.sha256(raw).hexdigest()
            text = Chat(engine, body).prompt().text if "messages" in body else body["prompt"]
            tokens = vocabulary.encode(text)
            return 200, {"tokens": tokens, "count": len(tokens), "max_model_len": engine.context}
        if path in ("/detokenize", "/v1/detokenize"):
            tokens = json.loads(raw)["tokens"]
            is_batch = bool(tokens) and isinstance(tokens[0], list)
            return 200, {"text": list(map(vocabulary.decode, tokens)) if is_batch else vocabulary.decode(tokens)}
        if path == "/v1/messages/count_tokens":
            return 200, Messages(engine, json.loads(raw)).count()
        if path == "/v1/score":
            return 200, score(engine, json.loads(raw))
        pages = {
            "/v1/models": engine.models,
            "/model_info": engine.model_info,
            "/get_model_info": engine.model_info,
            "/server_info": engine.server_info,
            "/get_server_info": engine.server_info,
            "/metrics": engine.metrics,
        }
        return (200, pages[path]()) if path in pages else (404, {"detail": "Not Found"})

    def _send(self, status: int, body: Any) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _wait(self, seconds: float) -> None:
        """Let time pass, noticing a caller who hangs up."""
        end = time.monotonic() + seconds
        readable = select.select([self.connection], [], [], max(0.0, seconds))[0]
        if readable and not self.connection.recv(1, socket.MSG_PEEK):
            raise ConnectionResetError
        if readable:
            time.sleep(max(0.0, end - time.monotonic()))

    def _generate(self, path: str, raw: bytes) -> None:
        engine = self.server.engine
        engine.last_body_sha256 = hashlib.sha256(raw).hexdigest()
        if "crash_on_first_request" in engine.faults:
            log(words.CRASH.format("RuntimeError: Expected all tensors to be on the same device"))
            os._exit(0)
        if not engine.ready:
            raise Refusal(503, "The server is starting.")
        sleep.generate(engine)
        engine.count("requests")
        engine.count("in_flight")
        try:
            if path in pooling.ROUTES:
                self._pool(path, json.loads(raw))
            elif engine.settings.get("is_embedding"):
                raise Refusal(500, "Internal server error")
            elif path == "/generate":
                while "stop_generating" in engine.faults:
                    self._wait(0.1)
                self._send(200, scoring.generate(engine, json.loads(raw)))
            else:
                self._answer(_APIS[path](engine, json.loads(raw)))
        except ConnectionError:
            engine.count("hangups")
            raise
        finally:
            engine.count("in_flight", -1)

    def _pool(self, path: str, body: dict[str, Any]) -> None:
        engine = self.server.engine
        while "stop_generating" in engine.faults:
            self._wait(0.1)
        self._wait(0.05 if "crosstalk" in engine.faults else 0)
        self._send(200, pooling.ROUTES[path](engine, body))

    def _answer(self, api: Chat | Responses | Messages) -> None:
        engine, switches = api.engine, api.faults
        while "stop_generating" in engine.faults:
            self._wait(0.1)
        if "trickle" in switches:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while True:
                self.wfile.write(b"z")
                self._wait(0.02)
        if "not_json" in switches:
            self._send(200, "<html><script>alert('Welcome')</script></html>")
            return
        if "crosstalk" in switches:
            self._wait(0.05)  # long enough for requests to overlap
        if "wide_batch_wrong" in switches:
            self._gather(16)
        output = engine.generate(api.prompt())
        self._wait(0.5 if "slow_prefill" in switches else 0)
        pace = engine.token_seconds * (7 / 4 if "slow" in switches else 1)
        if not api.body.get("stream"):
            self._wait(pace * output.output_tokens)
            self._send(200, api.whole(output))
        elif "stream_buffered" in switches:
            self._wait(pace * output.output_tokens)
            self._stream([(0, "\n\ndata: ".join(_text(data) for _cost, data in api.events(output)))], 0, switches)
        else:
            self._stream(api.events(output), pace, switches)

    def _gather(self, requests: int) -> None:
        """Wait a while for so many to be under way, which a busy machine would not see by itself."""
        for _ in range(20):
            if 1 < self.server.engine.counts["in_flight"] < requests:
                self._wait(0.05)
        self._wait(0.05)

    def _write(self, text: str) -> None:
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _stream(self, events: Iterable[Event], pace: float, switches: frozenset[str]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        due = time.monotonic()
        for cost, data in events:
            due += cost * pace  # a fixed schedule, so that a busy machine does not lower the rate
            self._wait(due - time.monotonic())
            name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
            self._write(f"{name}data: {_text(data)}\n\n")
            if not cost:
                continue
            if "stream_cut" in switches:
                self.close_connection = True
                return
            if "stream_bad_chunk" in switches:
                self._write('data: {"choices": [\n\n')
            if "stream_error" in switches:
                self._write('data: {"error": {"message": "The request queue is full.", "code": 503}}\n\n')
                break
            while "stream_stall" in switches:
                self._write(": keep-alive\n\n")
                self._wait(0.02)
        self._write("")


def _text(data: Any) -> str:
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
