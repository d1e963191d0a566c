"""Turn a candidate, whose build and checkpoints are on the disk, into a release with a unit. Writes nothing."""

from __future__ import annotations

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...base.errors import HearthError
from ...base.files import digest
from ...base.layout import SERVICE_USER, Layout, agent_command
from ...base.system.secrets import masked, scrub, shown
from ...base.system.systemd import command_line, environment_file
from ...model.config import HostConfig
from ...model.description import description_of
from ...model.release import Identity, Named, OwnedFile, StoredRelease
from ...provision.build.launch import cuda_runtime, launch
from ...sglang import labels, share, startup
from ...sglang.flags import to_argv
from ...sglang.hicache import tier
from ...sglang.keys import key_file
from ...sglang.sleep import has_saver
from . import launcher, shield
from .adapters import pinned_paths
from .binding import Candidate
from .sleepers import record_path
from .unit import render_unit, with_stop_timeout


def start_environment(layout: Layout, release_id: str) -> Path:
    """The file for what is worked out anew at each start."""
    return layout.run / "env" / release_id


def kv_key(release: Identity) -> str:
    """Names the disk tier: pages written for other weights, KV type, layout, parallelism or build are never read."""
    shape = tier.page_layout(release.args)
    return digest([release.engine["build"], [each["identity"] for each in release.checkpoints.values()], shape])


def engine_flags(folder: Path, candidate: Candidate, port: int) -> dict[str, Any]:
    """Every flag that the engine is started with, and so its secrets too. `folder` holds the release's files."""
    release = candidate.identity
    args = {**startup.placed(release, port, str(folder / "config.yaml")), **release.args}
    args.update({flag: value for flag, value in release.secrets["args"].items() if flag in args})
    args.update(labels.by_caller(description_of(candidate.build), args, release.env))
    args.update(startup.companions(release, pinned_paths(release)))
    for flag, file in candidate.service["files"].items():
        args[flag] = str(folder / f"{flag}{Path(file['name']).suffix}")
    return args


def render(
    layout: Layout,
    candidate: Candidate,
    port: int,
    gpu_groups: Sequence[str],
    key: str | None = None,
    also: Sequence[str] = (),
) -> StoredRelease:
    """The whole release, with the text of its files. `also` are further folders that it may read."""
    release, build = candidate.identity, candidate.build
    if build is None:
        raise HearthError(f"{release.service}'s engine is not built yet. Run site.yml with the tag 'build'.")
    key = key or f"sk-{secrets.token_urlsafe(32)}"
    folder = layout.releases / release.id

    def for_engine(content: str) -> OwnedFile:
        return OwnedFile(content=content, mode=0o640, group=SERVICE_USER)

    files = {str(folder / "config.yaml"): for_engine(key_file(build, key))}
    args = engine_flags(folder, candidate, port)
    secret_args = {flag: args[flag] for flag in release.secrets["args"] if flag in args}
    args = {flag: value for flag, value in args.items() if flag not in secret_args}
    for path, text in shield.files(folder, release, key, secret_args).items():
        files[path] = for_engine(text)
    for flag, file in candidate.service["files"].items():
        files[args[flag]] = for_engine(file["content"])

    caches = [str(layout.cache / "jit" / candidate.build_id)]
    env = {**release.env, **release.secrets["env"]}
    if tier.is_on_disk(args):
        caches.append(str(Path(env.get(tier.STORAGE_DIR) or layout.cache / "kv") / kv_key(release)))
        env[tier.STORAGE_DIR] = caches[-1]
    readable = [str(folder), *(each["path"] for each in release.checkpoints.values()), *also]
    mounts = {"ro": readable, "rw": caches}
    if has_saver(args) and build["kind"] != "image":
        runtime = cuda_runtime(build, candidate.cuda_home)
        if runtime:
            env["LD_PRELOAD"] = ":".join(filter(None, [env.get("LD_PRELOAD"), runtime]))
    before = []
    if release.gpu_share:
        own_share = share.Share.of(release.gpu_share, args)
        before = agent_command(layout, *launcher.words(layout, own_share, port, release.gpus))
        share.prepare(args, env)
        env[launcher.SHARE_VARIABLE] = str(release.gpu_share)
    guarded = {**build, "command": shield.inside(folder, build)}
    process = launch(guarded, release.unit, to_argv(args), env, release.gpus, mounts, candidate.cuda_home, caches[0])
    process["argv"] = [*before, *shield.around(folder, process["argv"])]
    files[str(folder / "environment")] = OwnedFile(content=environment_file(process["env"]), mode=0o600, group=None)
    env_files = [start_environment(layout, release.id), folder / "environment"]
    asleep = record_path(layout, release.id) if has_saver(args) else None  # its successor has the cards then
    groups = gpu_groups if release.gpus else ()
    text = render_unit(
        release.id,
        process,
        env_files,
        readable,
        caches,
        groups,
        asleep,
        release.service,
        release.role == "service",
    )
    files[str(layout.units / release.unit)] = OwnedFile(content=text, mode=0o644, group=None)

    stored = StoredRelease(
        **vars(release),
        port=port,
        key=key,
        files=files,
        caches=caches,
        python=process["python"],
        process_env=process["env"],
        as_root=process["as_root"],
        gpu_names={},
    )
    stored.engine = {
        **release.engine,
        "version": build["version"],
        "commit": build.get("commit"),
        "image": build.get("image"),
    }
    if build["kind"] == "image":
        return replace(stored, container=release.unit.removesuffix(".service"), runtime=build["runtime"] or "")
    return stored


def revised(config: HostConfig, release: StoredRelease, wanted: Named | None = None) -> StoredRelease:
    """The release with today's values of what is no part of its name, and can change under a running engine."""
    path = str(config.layout.units / release.unit)
    files = {name: file.copy() for name, file in release.files.items()}
    files[path]["content"] = with_stop_timeout(files[path]["content"], config.stop_timeout)
    return replace(release, files=files, memory=(wanted or release).memory)


def shown_files(layout: Layout, release: StoredRelease) -> dict[str, str]:
    """Its unit and its environment, by path and without secrets. The other files hold its key, or the user's text."""

    def words(flag: str, value: Any) -> str:
        return command_line(["", *to_argv({flag: value})]).removeprefix('""')

    path = str(layout.units / release.unit)
    unit = release.files[path]["content"]
    for flag, value in release.args.items():
        hidden = shown(flag, value)
        if not isinstance(value, bool) and hidden not in (value, json.dumps(value)) and words(flag, value):
            unit = unit.replace(words(flag, value), words(flag, hidden))
    env = {name: masked(name, value, name in release.secrets["env"]) for name, value in release.process_env.items()}
    return {path: scrub(unit), str(layout.releases / release.id / "environment"): environment_file(env)}
