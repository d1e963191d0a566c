"""A disk that can fill, beside a /run that cannot and that a boot empties."""

from __future__ import annotations

import errno
import json
import marshal
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import Damaged

BLOCK = 4096


def _size(content):
    return -(-len(content) // BLOCK) * BLOCK


@lru_cache(maxsize=256)
def _parsed(content):
    """Most records are read many times, and marshal makes a fresh copy faster than json does."""
    return marshal.dumps(json.loads(content))


class Disk:
    def __init__(self, clock):
        self.clock, self.files, self.times, self.locks = clock, {}, {}, {}
        self.children = {}  # folder -> the folders in it that have held a file, by name
        self.free = None  # bytes, once it has been filled
        self.on_change = lambda _name, _record: None

    def read(self, path):
        return self.files.get(str(path))

    def write(self, path, content, mode=0o644, group=None, record=None):
        self.clock.effect()
        name, content = str(path), content.encode() if isinstance(content, str) else content
        if self.free is not None and not name.startswith("/run/"):
            if _size(content) > self.free:  # the old file goes only once the new one is whole
                raise OSError(errno.ENOSPC, "No space left on device", name)
            self.free += _size(self.files.get(name, b"")) - _size(content)
        if name not in self.files:
            folder = name.rpartition("/")[0]
            self.children.setdefault(folder.rpartition("/")[0], {}).setdefault(folder, path.parent)
        self.files[name], self.times[name] = content, self.clock.time()
        self.on_change(name, record)

    def read_record(self, path):
        content = self.files.get(str(path))
        try:
            return None if content is None else marshal.loads(_parsed(content))
        except ValueError as error:
            raise Damaged(f"{path} is damaged ({error}).") from error

    def write_record(self, path, record, *, mode=0o644):
        self.write(path, json.dumps({"format": 1, **record}, check_circular=False), record=record)

    def modified(self, path):
        return self.times.get(str(path))

    def folders(self, parent):
        return [path for _name, path in sorted(self.children.get(str(parent), {}).items())]

    def real_path(self, path):
        return path

    def remove(self, path):
        self.clock.effect()
        name = str(path)
        self.children.get(name.rpartition("/")[0], {}).pop(name, None)
        for each in [name] if name in self.files else [each for each in self.files if each.startswith(name + "/")]:
            content = self.files.pop(each)
            del self.times[each]
            if self.free is not None and not each.startswith("/run/"):
                self.free += _size(content)
            self.on_change(each, None)

    caches, remove_cache = folders, remove

    def remove_if_empty(self, folder):
        if not any(name.startswith(f"{folder}/") for name in self.files):
            self.children.get(str(folder.parent), {}).pop(str(folder), None)

    def reached(self, starts, folders, roots):
        return set(folders) & {folder for start in starts for folder in (start, *start.parents)}

    def sync(self):
        pass

    @contextmanager
    def lock(self, path):
        if path in self.locks:
            raise BlockingIOError
        self.locks[path] = self.clock.current()
        try:
            yield
        finally:
            del self.locks[path]
            self.clock.touch()

    def boot(self):
        self.files = {name: content for name, content in self.files.items() if not name.startswith("/run/")}
        self.times = {name: self.times[name] for name in self.files}
        self.children = {name: each for name, each in self.children.items() if not Path(name).is_relative_to("/run")}
