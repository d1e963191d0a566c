"""Simulated time, and the processes that take turns in it. A process runs until it waits."""

from __future__ import annotations

import heapq

from greenlet import getcurrent, greenlet

EPOCH = 1_800_000_000
LONGEST_NAP = 120


class Killed(BaseException):
    """SIGKILL. The process unwinds, and can change nothing more on its way out."""


class Process(greenlet):
    def __init__(self, name, work, now):
        super().__init__(work)
        self.name, self.born, self.asked, self.due = name, now, now, now
        self.killed, self.effects, self.halt_at = False, 0, None


class Clock:
    """While nothing changes, `sleep` oversleeps, by at most as long as the quiet has lasted: an idle hour costs a few
    dozen polls. Any change wakes a poller on time, so it is late only for its own timeouts."""

    def __init__(self):
        self.now = self.booted = self.changed = 0.0
        self.error = 0  # seconds by which the wall clock is ahead
        self.processes, self.timers, self.serial = [], [], 100
        self.main, self.halted = getcurrent(), False

    current = staticmethod(getcurrent)

    def time(self):
        return EPOCH + self.now + self.error

    def monotonic(self):
        return self.now - self.booted

    def sleep(self, seconds):
        quiet = self.now - max(self.changed, getattr(getcurrent(), "born", self.now))
        self.spend(seconds, min(quiet, LONGEST_NAP))

    def spend(self, seconds, nap=0):
        """Let exactly this long pass, as a slow call does."""
        process = getcurrent()
        if process is self.main:
            return self.run(seconds)
        if process.killed:
            raise Killed
        process.asked, process.due = self.now + seconds, self.now + max(seconds, nap)
        self.main.switch()
        if process.killed:
            raise Killed
        return None

    def wait(self, condition, timeout):
        """Block in a call until the condition holds, or for exactly `timeout`. Returns whether it holds."""
        end = self.now + timeout
        while not condition() and self.now < end:
            self.spend(min(0.05, end - self.now + 1e-6), end - self.now + 1e-6)
        return bool(condition())

    def touch(self):
        self.changed = self.now
        for process in self.processes:
            process.due = max(process.asked, self.now)

    def effect(self):
        """Comes before whatever a process changes. A sequence can halt it here, so that a fault strikes in between."""
        process = getcurrent()
        if process is not self.main:
            if process.killed:
                raise Killed
            process.effects += 1
            if process.effects == process.halt_at:
                self.halted = True
                self.spend(0.01)
        self.touch()

    def number(self):
        self.serial += 1
        return self.serial

    def after(self, seconds, action):
        heapq.heappush(self.timers, (self.now + seconds, self.number(), action))

    def spawn(self, name, work):
        self.processes.append(Process(name, work, self.now))
        return self.processes[-1]

    def kill(self, process):
        if process in self.processes:
            self.processes.remove(process)
            process.killed = True
            if process is getcurrent():
                raise Killed
            process.parent = getcurrent()
            try:
                process.throw(Killed)
            except Killed:
                self.touch()

    def run(self, seconds, until=lambda: False):
        """Let everything run for this long, or until the condition holds. Returns whether it holds."""
        end, self.halted = self.now + seconds, False
        while not until():
            process = min(self.processes, key=lambda each: each.due, default=None)
            due = end + 1 if process is None else process.due
            if self.timers and self.timers[0][0] <= min(due, end):
                self.now, _order, action = heapq.heappop(self.timers)
                action()
                self.touch()
            elif due <= end:
                self.now = due
                self._resume(process)
            else:
                self.now = end
                return False
        return True

    def _resume(self, process):
        try:
            process.switch()
        except Killed:
            pass
        finally:
            if process.dead and process in self.processes:
                self.processes.remove(process)
                self.touch()
