"""Callers behind a balancer that follows /health, and the power for hosts that reboot."""

import json
import random
import threading
from contextlib import contextmanager

ESSAY = [{"role": "user", "content": "Write a long essay."}]


def stream(machine, tokens):
    """None if the answer arrived whole, or else what went wrong."""
    status, text = machine.chat("chat", messages=ESSAY, max_tokens=tokens, stream=True)
    chunks = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {") and line.endswith("}")]
    reasons = [choice.get("finish_reason") for chunk in chunks for choice in chunk.get("choices", [])]
    if status == 200 and "length" in reasons and text.rstrip().endswith("data: [DONE]"):
        return None
    return status, text[-200:]


def is_healthy(machine):
    return machine.request("GET", "/health", timeout=10)[0] == 200


@contextmanager
def repeating(pause, *chores):
    over = threading.Event()

    def repeat(chore):
        while not over.wait(pause):
            chore()

    threads = [threading.Thread(target=repeat, args=[chore], daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()


def powered(fleet):
    """A test host that reboots stays off until it is started again."""
    return repeating(0.5, *(machine.host.boot for machine in fleet.values()))


class Callers:
    """Each streams from any host whose /health passed when it was last asked. Nothing is retried."""

    def __init__(self, fleet):
        self.fleet, self.healthy = fleet, dict.fromkeys(fleet, True)
        self.whole, self.failures, self.outs = 0, [], []  # `outs` has each set of hosts that was out at one time

    def running(self, callers=4):
        polls = [lambda name=name: self._poll(name) for name in self.fleet]
        return repeating(0.3, *polls, *[self._call] * callers)

    def _poll(self, name):
        self.healthy[name] = is_healthy(self.fleet[name])
        out = {name for name, healthy in self.healthy.items() if not healthy}
        if out and out not in self.outs:
            self.outs.append(out)

    def _call(self):
        names = [name for name, healthy in self.healthy.items() if healthy]
        failure = stream(self.fleet[random.choice(names)], 60) if names else "no host is healthy"
        if failure:
            self.failures.append(failure)
        else:
            self.whole += 1
