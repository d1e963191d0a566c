"""`ansible-test sanity`, without containers, on the oldest or the newest ansible-core that we support."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import checkout

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "hearth-sglang"
UV = [str(Path(sys.executable).with_name("uv")), "--quiet", "--system-certs"]
NOT_SHIPPED = ("collections", "tests", "tools", "molecule", "benchmarks", ".ci", ".config")


@dataclass(frozen=True)
class Core:
    version: str
    controller: str  # the oldest Python that runs it
    host: str  # the oldest Python that both it and our modules support on a host
    pip: str  # the version that its ansible-test puts into the tests' environments
    skip: tuple[str, ...] = ()


CORES = {
    "oldest": Core("2.19.15", "3.11", "3.9", "24.2"),
    # Its pylint test installs a dependency from GitHub, which a closed network cannot reach. The oldest runs pylint.
    "newest": Core("2.22.0", "3.13", "3.9", "25.2", skip=("pylint",)),
}


def find_python(version: str) -> Path:
    """An interpreter of this version: the system's (the fastest), on PATH, from pyenv, or else fetched by uv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    probe = "import ensurepip, sys; print(sys.executable)"
    name = f"python{version}"
    for candidate in (
        shutil.which(name, path=os.defpath),
        shutil.which(name),
        *pyenv.glob(f"versions/{version}.*/bin/{name}"),
    ):
        if candidate:
            done = subprocess.run([candidate, "-c", probe], capture_output=True, text=True)
            if done.returncode == 0:
                return Path(done.stdout.strip()).resolve()
    own = {**os.environ, "UV_PYTHON_INSTALL_DIR": str(CACHE / "pythons")}
    if subprocess.run([*UV, "python", "install", "--no-bin", version], env=own).returncode:
        raise SystemExit(f"Python {version} is not here and uv could not fetch it. Put python{version} on PATH.")
    return next((CACHE / "pythons").glob(f"cpython-{version}.*/bin/python{version}")).resolve()


def install(core: Core) -> Path:
    """The bin folder of an environment with this ansible-core, and the pip that its ansible-test uses."""
    python = find_python(core.controller)
    folder = CACHE / f"ansible-core-{core.version}-{hashlib.sha256(bytes(python)).hexdigest()[:4]}"
    if not (folder / "bin/activate").exists():
        subprocess.run([*UV, "venv", "--allow-existing", "--python", python, folder], check=True)
    wanted = [f"ansible-core=={core.version}", f"pip=={core.pip}"]
    subprocess.run([*UV, "pip", "install", "--compile-bytecode", "--python", folder, *wanted], check=True)
    return folder / "bin"


def prepare_home(core: Core, programs: Path) -> Path:
    """A home folder for ansible-test, in which it needs the package index and nothing else.

    It would download a script that installs pip from a server of Ansible's, which a closed network cannot reach,
    unless it finds one in its cache. Ours installs the same pip from the index.
    """
    home = programs.with_name("home")
    script = home / f".ansible/test/cache/get_pip_{core.pip.replace('.', '_')}.py"
    script.parent.mkdir(parents=True, exist_ok=True)
    pip = [str(programs / "python"), "-m", "pip", "--disable-pip-version-check", "--quiet", "--python"]
    rest = ["install", "--no-compile", f"pip=={core.pip}"]
    script.write_text(f"import subprocess, sys\nsubprocess.check_call({pip!r} + [sys.executable] + {rest!r})\n")
    for settings in (".config", ".pip"):  # where pip looks for the user's index
        if not (home / settings).is_symlink():
            (home / settings).symlink_to(Path.home() / settings)
    return home


def write_ignores(collection: Path, core: Core) -> None:
    """Ignore the rules that cannot apply."""

    def files(pattern: str) -> list[Path]:
        return sorted(path.relative_to(collection) for path in collection.glob(pattern))

    # The collection is under Apache-2.0, so no module carries the GPL's header.
    documented = [path for kind in ("modules", "lookup", "callback") for path in files(f"plugins/{kind}/[!_]*.py")]
    lines = [f"{path} validate-modules:missing-gplv3-license" for path in documented]
    # This module is sent alone, without AnsibleModule.
    lines.append("plugins/modules/agent.py validate-modules:ansible-module-not-initialized")
    # systemd runs the guard and the launcher: they have no module to log through, and print to the journal.
    printing = ("agent/machine/real.py", "serving/release/launcher.py")
    lines += [
        f"{path} pylint:ansible-bad-function"
        for path in (Path("plugins/module_utils", name) for name in printing)
        if "pylint" not in core.skip and re.search(r"^\s*print\(", (collection / path).read_text(), re.MULTILINE)
    ]
    ignore = collection / "tests/sanity" / f"ignore-{core.version.rpartition('.')[0]}.txt"
    ignore.parent.mkdir(parents=True)
    ignore.write_text("".join(f"{line}\n" for line in lines))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.sanity", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out pylint, and import on the hosts' Python only")
    parser.add_argument("core", choices=list(CORES))
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="for ansible-test, such as: --test pylint PATH")
    args = parser.parse_args()
    core = CORES[args.core]
    programs = install(core)
    with tempfile.TemporaryDirectory(prefix="hearth-sanity-") as scratch:
        # ansible-test wants real folders named after the collection, and finds interpreters by name on PATH.
        collection, links = Path(scratch, "ansible_collections/hearth/sglang"), Path(scratch, "bin")
        checkout.copy_to(collection, leave_out=NOT_SHIPPED)
        write_ignores(collection, core)
        links.mkdir()
        (links / f"python{core.host}").symlink_to(find_python(core.host))
        drop = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "ANSIBLE_COLLECTIONS_PATH")
        env = {name: value for name, value in os.environ.items() if name not in drop}
        env["HOME"] = str(prepare_home(core, programs))
        env["PATH"] = os.pathsep.join([str(programs), str(links), os.defpath])
        pythons, left_out = ((core.host,), ("pylint",)) if args.quick else ((core.host, core.controller), ())
        targets = [f"--target-python={version}" for version in pythons]
        skips = [f"--skip-test={name}" for name in (*core.skip, *left_out)]
        command = [str(programs / "ansible-test"), "sanity", "--color=no", *targets, *skips, *args.rest]
        return subprocess.run(command, cwd=collection, env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
