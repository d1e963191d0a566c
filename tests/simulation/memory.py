"""What an operator remembers of a host, and so where they mean a rollback to go. It shares no code with history.py."""

from __future__ import annotations


def shape(generation):
    """What callers can tell of a generation: each service's release, aliases and state."""
    members = generation["services"].items()
    return {name: (each["release"], tuple(sorted(each["aliases"])), each["state"]) for name, each in members}


def _starts_again(before, now):
    """Whether a change only started parked services. The fleet's witness judges the way back from there."""
    changed = [name for name in {*before, *now} if before.get(name) != now.get(name)]
    return all(name in before and name in now and before[name][2] != now[name][2] == "started" for name in changed)


class Memory:
    def __init__(self):
        self.number, self.line = 0, [{}]  # the shapes that led to the committed one; None where the manual is silent
        self.lines = {0: self.line}
        self.promotion = "none"  # or open, or ended: it may or may not be what the next rollback is about
        self.gone_back = {}  # since the last promotion: service, or None for the host -> whether it is certain

    @property
    def committed(self):
        return self.line[-1]

    def promoted(self, generation):
        new, number = shape(generation), generation["number"]
        if number == self.number:
            return
        if new == self.committed:
            self.gone_back = dict.fromkeys(self.gone_back, False)
        else:
            before = [None, self.committed] if self.gone_back.keys() - {None} else self.line
            self.line, self.gone_back = [*before, new], {}
        self.number, self.lines[number] = number, self.line

    def rolled_back(self, generation, service, numbered):
        number = generation["number"]
        if number != self.number:
            self.line = [*self.line[:-1], shape(generation)] if service else self.lines[number]
            self.lines.setdefault(number, [None, shape(generation)])
            self.number, self.gone_back[service] = number, not numbered

    def previous(self):
        before = self.line[-2] if len(self.line) > 1 else None
        return None if before and _starts_again(before, self.committed) else before

    def meant(self, to, service):
        """The shape that this rollback is to reach, or None where more than one answer is fair."""
        if to is not None:
            recent = to in sorted(self.lines)[-5:]  # history is bounded
            return self.lines[to][-1] if recent and not service else None
        if self.promotion == "open":
            return None if service else self.committed
        if self.promotion == "ended":
            return None
        if service in self.gone_back:
            return self.committed if self.gone_back[service] and len(self.gone_back) == 1 else None
        if service is None:
            return None if self.gone_back else self.previous() or None
        if None in self.gone_back or service not in self.committed:
            return None
        for earlier in reversed(self.line):
            if not earlier or service not in earlier:
                break
            if earlier[service] != self.committed[service]:
                target = {**self.committed, service: earlier[service]}
                return None if _starts_again(target, self.committed) else target
        return None
