"""Callers that keep streaming through a router, with no retries, and remember every failure."""

from __future__ import annotations

import itertools
import json
import threading
import time

LIMIT_SECONDS = 1200


class Load:
    def __init__(self, machine, alias, callers=2, pause=0.05, topics=0, **fields):
        """With `topics`, the requests belong to that many conversations."""
        self.topics = itertools.cycle(range(topics)) if topics else None
        self.machine, self.alias, self.pause, self.fields = machine, alias, pause, fields
        self.failures, self.answers = [], []  # (time, status, text) and (time, served name)
        self._over = threading.Event()
        self._threads = [threading.Thread(target=self._call, daemon=True) for _ in range(callers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        for thread in self._threads:
            thread.join()

    def _opening(self):
        if not self.topics:
            return {}
        system = {"role": "system", "content": f"This is conversation {next(self.topics)}."}
        return {"messages": [system, {"role": "user", "content": "What is the capital of France?"}]}

    def _call(self):
        give_up = time.monotonic() + LIMIT_SECONDS
        while not self._over.wait(self.pause) and time.monotonic() < give_up:
            status, text = self.machine.chat(self.alias, stream=True, **self._opening(), **self.fields)
            chunks = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
            said = "".join(
                choice["delta"].get("content") or "" for chunk in chunks for choice in chunk.get("choices", [])
            )
            if status == 200 and "Paris" in said and text.rstrip().endswith("data: [DONE]"):
                self.answers.append((time.time(), chunks[0]["model"]))
            else:
                self.failures.append((time.time(), status, text[:200]))

    @property
    def answerers(self):
        return {name for _time, name in self.answers}

    @property
    def outage(self):
        """Seconds from the first failure to the last."""
        times = [failure[0] for failure in self.failures]
        return max(times) - min(times) if times else 0
