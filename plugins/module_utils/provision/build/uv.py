"""uv, which installs every Python package: one pinned release, taken from its wheel with no help from pip."""

from __future__ import annotations

import hashlib
import html
import io
import os
import platform
import re
import subprocess
import urllib.parse
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...base import ownership
from ...base.commands import run
from ...base.errors import HearthError
from ...base.files import flush, has_content, locked, make_folder, read_if_sound, write_atomic, write_record
from ...base.layout import Layout
from ...base.system.secrets import scrub
from . import web
from .disk import UMASK, remove_tree

VERSION = "0.13.15"
WHEELS = {
    "x86_64": (
        f"uv-{VERSION}-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
        "58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28",
    ),
    "aarch64": (
        f"uv-{VERSION}-py3-none-manylinux_2_28_aarch64.whl",
        "7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086",
    ),
}
PYPI = "https://pypi.org/simple"
NO_INDEX = "no-index = true\n"
LONGEST = 12 * 3600  # uv notices a stalled transfer itself, and compiling kernels takes hours
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# What we and uv put in the folder opt/uv.
OURS = ownership.named(
    r"[\d.]+/(uv)?|no-index\.toml|filling\.json",
    r"(cache|python)/(\.lock|\.gitignore|CACHEDIR\.TAG|\.te?mp\w*(/.*)?)?",
    r"cache/(archive|binaries|builds|environments|flat-index|git|interpreter|python|sdists|simple|wheels)-v\d+/.*",
    r"python/cpython-[^/]+(/.*)?",
)


def find_links(settings: Mapping[str, Any]) -> list[str]:
    links = settings.get("find_links") or []
    return [str(links)] if isinstance(links, (str, Path)) else [str(link) for link in links]


def index_url(settings: Mapping[str, Any]) -> str | None:
    """The index to ask; None on a closed network, which is find_links with no index_url."""
    if settings.get("index_url"):
        return str(settings["index_url"])
    if find_links(settings):
        return None
    variables = {**os.environ, **web.environment(settings)}
    return next((variables[n] for n in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL") if variables.get(n)), PYPI)


def cache_folder(layout: Layout, settings: Mapping[str, Any]) -> Path:
    """Beside the builds, because only files on one file system can be hard-linked."""
    return Path(settings.get("cache_dir") or layout.opt / "uv" / "cache")


def uv_env(layout: Layout, settings: Mapping[str, Any]) -> dict[str, str]:
    """The variables to lay over ours when running what `ensure_uv` returned. They may hold credentials."""
    variables = {
        "UV_CACHE_DIR": str(cache_folder(layout, settings)),
        "UV_PYTHON_INSTALL_DIR": str(layout.opt / "uv" / "python"),
        "UV_LINK_MODE": "hardlink",
        "UV_SYSTEM_CERTS": "1",
        "UV_HTTP_TIMEOUT": "180",
        "UV_NO_PROGRESS": "1",
        "NO_COLOR": "1",
    }
    index = index_url(settings)
    if index is None:
        variables["UV_CONFIG_FILE"] = str(layout.opt / "uv" / "no-index.toml")  # uv has no variable for this
    elif index != PYPI:
        variables["UV_DEFAULT_INDEX"] = index
    if find_links(settings):
        variables["UV_FIND_LINKS"] = ",".join(as_url(link) for link in find_links(settings))
    return {**variables, **web.environment(settings)}


def ensure_uv(layout: Layout, settings: Mapping[str, Any]) -> Path:
    """Return the path of our uv, fetching it first if it is not there."""
    program = layout.opt / "uv" / VERSION / "uv"
    if not os.access(program, os.X_OK):
        with zipfile.ZipFile(io.BytesIO(uv_wheel(settings)[1])) as wheel:
            binary = wheel.read(f"uv-{VERSION}.data/scripts/uv")
        make_folder(program.parent)
        write_atomic(program, binary, 0o755)
    if not has_content(layout.opt / "uv" / "no-index.toml", NO_INDEX):
        write_atomic(layout.opt / "uv" / "no-index.toml", NO_INDEX)
    return program


def run_uv(
    layout: Layout,
    settings: Mapping[str, Any],
    words: Sequence[str | Path],
    check: bool = True,
    env: Mapping[str, str] | None = None,
    stdin: str | None = None,
) -> subprocess.CompletedProcess[str]:
    variables = {**uv_env(layout, settings), **(env or {})}
    result = run([ensure_uv(layout, settings), *words], LONGEST, False, variables, stdin, cwd="/", umask=UMASK)
    if check and result.returncode:
        raise HearthError(f"uv {words[0]} {words[1]} failed:\n{complaint(result)}")
    return result


@contextmanager
def filling_cache(layout: Layout, settings: Mapping[str, Any]) -> Iterator[None]:
    """uv syncs nothing, and would later trust what a power cut has left empty. The caller holds the builds' lock.

    So we note what it had unpacked before. If the host goes down while that note stands, the rest is dropped.
    """
    cache, path, boot = cache_folder(layout, settings), layout.opt / "uv" / "filling.json", BOOT_ID.read_text()

    def unpacked(folder: Path) -> list[str]:
        return [str(each) for each in (*folder.glob("archive-v*/*"), *layout.opt.glob("uv/python/cpython-*"))]

    note = read_if_sound(path)
    if note and note["boot"] != boot:
        for doubtful in map(Path, set(unpacked(Path(note["cache"]))) - set(note["unpacked"])):
            (Path.unlink if doubtful.is_symlink() else remove_tree)(doubtful)
        for entry in _wheel_entries(Path(note["cache"])):
            if not entry.exists():
                _forget(entry)
    if not note or note["boot"] != boot:
        ensure_uv(layout, settings)
        write_record(path, {"boot": boot, "cache": str(cache), "unpacked": unpacked(cache)})
    try:
        yield
    finally:
        for folder in filter(Path.exists, (cache, path.parent)):
            flush(folder)
        path.unlink(missing_ok=True)


def _wheel_entries(cache: Path) -> list[Path]:
    """The links by which uv finds an unpacked wheel."""
    places = ("wheels-v*/*/*/*", "wheels-v*/*/*/*/*")
    found = [entry for place in places for entry in cache.glob(place) if entry.is_symlink()]
    return [entry for entry in found if "archive-v" in os.readlink(entry)]


def _forget(entry: Path) -> None:
    for suffix in (".http", ".rev", ".msgpack", ""):
        entry.with_name(entry.name + suffix).unlink(missing_ok=True)


def drop_unused(layout: Layout) -> None:
    """Free the cached wheels whose files have no other link.

    `uv cache clean` goes by name, and would take the versions in use too. So this removes such a wheel with
    the entries that point to it, and has uv prune the rest. It knows the cache of the pinned VERSION only.
    """
    cache = cache_folder(layout, {})
    with locked(cache / ".lock"):
        for entry in _wheel_entries(cache):
            if all(file.stat().st_nlink == 1 for file in entry.glob("*.dist-info/METADATA")):
                unpacked = entry.resolve()
                _forget(entry)
                remove_tree(unpacked)
    if all(OURS(f"cache/{path.name}{'/' if path.is_dir() else ''}", path.lstat()) for path in cache.iterdir()):
        run_uv(layout, {}, ["cache", "prune"])  # it would delete anything that it does not know


def complaint(result: subprocess.CompletedProcess[str]) -> str:
    """The end of what a failed program said, fit to be shown."""
    return scrub("\n".join((result.stderr.strip() or result.stdout.strip()).splitlines()[-25:]))


def uv_wheel(settings: Mapping[str, Any]) -> tuple[str, bytes]:
    """The name and verified content of uv's wheel for this machine."""
    if platform.machine() not in WHEELS:
        raise HearthError(f"SGLang runs on x86_64 and aarch64, and this host is {platform.machine()}.")
    name, sha256 = WHEELS[platform.machine()]
    index = index_url(settings)
    places = [*find_links(settings), *([f"{index.rstrip('/')}/uv/"] if index else [])]
    for place in places:
        content = take(name, place, settings)
        if content is None:
            continue
        if hashlib.sha256(content).hexdigest() != sha256:
            raise HearthError(f"{name} from {scrub(place)} does not have its published SHA-256. Replace that copy.")
        return name, content
    raise HearthError(
        f"{name} is not in {scrub(', '.join(places))}. Check sglang_build_index_url and sglang_build_find_links; "
        "sglang_build_export_to fills a folder for a closed network."
    )


def as_url(link: str) -> str:
    return link if "://" in link else Path(link).absolute().as_uri()


def take(name: str, place: str, settings: Mapping[str, Any]) -> bytes | None:
    """Read one file from a folder, or from a page of links."""
    source = urllib.parse.urlsplit(as_url(place))
    if source.scheme == "file":
        path = Path(urllib.parse.unquote(source.path)) / name
        return path.read_bytes() if path.is_file() else None
    page = web.fetch(place, settings, {"Accept": "text/html"})
    if page.status not in (200, 404):
        raise HearthError(f"{scrub(place)} answered with status {page.status}. Check the URL and its credentials.")
    for link in re.findall(r"""href=["']([^"'#]+)""", page.body.decode(errors="replace")):
        target = urllib.parse.urlsplit(urllib.parse.urljoin(page.url, html.unescape(link)))
        if urllib.parse.unquote(target.path).endswith(f"/{name}"):
            if (target.scheme, target.hostname, target.port) == (source.scheme, source.hostname, source.port):
                target = target._replace(netloc=source.netloc)  # the same server takes the same credentials
            reply = web.fetch(target.geturl(), settings)
            if reply.status != 200:
                raise HearthError(f"{scrub(target.geturl())} answered with status {reply.status}. Try again later.")
            return reply.body
    return None
