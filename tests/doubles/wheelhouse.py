"""A folder for sglang_build_find_links in which `engine: {version: 0.0.1}` builds, offline, in seconds.

    python tests/doubles/wheelhouse.py FOLDER

It holds uv's real wheel and a package `sglang` that is the engine double with real SGLang's recorded flags.
`patch()` gives a patch for that package, and `sglang version` shows its effect.
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import shutil
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

DOUBLES = Path(__file__).resolve().parent
ROOT = DOUBLES.parents[1]
sys.path.append(str(ROOT / "collections"))

from ansible_collections.hearth.sglang.plugins.module_utils.base.files import write_atomic  # noqa: E402
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import uv  # noqa: E402

VERSION = "0.0.1"
DESCRIPTION = ROOT / "locks" / "sglang-0.5.23.json"
MARK = '''"""What a test's patch changes."""

MARK = "stock"
'''
ENVIRON = 'REMOVED_ENVS = {"SGLANG_DOUBLE_REMOVED": "pass --enable-metrics"}\n'
MAIN = """import sys


def main():
    if sys.argv[1:] == ["version"]:
        from sglang.srt.mark import MARK

        print(f"sglang version: {MARK}")
    elif sys.argv[1:2] == ["serve"]:
        from sglang.cli.serve import serve

        return serve(sys.argv[2:])
    else:
        sys.exit("usage: sglang {serve,version}")
"""
SERVE = """import sys
from pathlib import Path

import sglang.srt.mark

DOUBLE = Path(sglang.__file__).parent / "double"


def serve(argv):
    if argv[:2] == ["--model-type", "llm"]:
        argv = argv[2:]
    if "--help" in argv:
        from sglang.srt.server_args import prepare_server_args

        prepare_server_args(argv)
    sys.path.insert(0, str(DOUBLE))
    import engine

    return engine.main(argv)
"""


def patch(mark: str = "patched", was: str = "stock") -> str:
    """A patch that makes a new build, whose `sglang version` prints `mark`."""
    return (
        "--- a/python/sglang/srt/mark.py\n+++ b/python/sglang/srt/mark.py\n@@ -1,3 +1,3 @@\n"
        f' """What a test\'s patch changes."""\n \n-MARK = "{was}"\n+MARK = "{mark}"\n'
    )


def package() -> dict[str, bytes]:
    """The files of the stand-in package, by path."""
    texts = {"srt/mark.py": MARK, "cli/main.py": MAIN, "cli/serve.py": SERVE}
    files = {name: text.encode() for name, text in texts.items()}
    files.update({f"{folder}__init__.py": b"" for folder in ("", "cli/", "srt/", "srt/managers/")})
    files["srt/managers/multimodal_processor.py"] = b""  # the shield starts no engine without it
    files["srt/server_args.py"] = (DOUBLES / "server_args.py").read_bytes()
    files["srt/description.json"] = DESCRIPTION.read_bytes()
    files["srt/environ.py"] = ENVIRON.encode()
    for path in [*DOUBLES.glob("engine.py"), *(DOUBLES / "engine_double").rglob("*")]:
        if path.is_file() and "__pycache__" not in path.parts:
            files[f"double/{path.relative_to(DOUBLES)}"] = path.read_bytes()
    return {f"sglang/{name}": content for name, content in files.items()}


def write_wheel(
    folder: Path, name: str, version: str, files: Mapping[str, bytes], requires: Sequence[str] = ()
) -> Path:
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {
        **files,
        f"{info}/METADATA": "\n".join([*metadata, ""]).encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: wheelhouse\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if name == "sglang":
        files[f"{info}/entry_points.txt"] = b"[console_scripts]\nsglang = sglang.cli.main:main\n"
    rows = [
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip('=')},{len(content)}"
        for path, content in sorted(files.items())
    ]
    files[f"{info}/RECORD"] = "\n".join([*rows, f"{info}/RECORD,,", ""]).encode()
    wheel = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in sorted(files.items()):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


def cached(name: str) -> Path:
    """Where tests keep a download between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hearth-tests" / name


def make(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    kept = cached(uv.WHEELS[platform.machine()][0])
    if not kept.exists():
        write_atomic(kept, uv.uv_wheel({})[1])
    shutil.copyfile(kept, folder / kept.name)
    write_wheel(folder, "sglang", VERSION, package())
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(make(Path(sys.argv[1])))
