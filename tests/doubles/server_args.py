"""The stand-in's sglang.srt.server_args: real SGLang's entry points, over a parser made from its recorded description.

Of its many checks it has two, which tests/real holds to the real ones.
DOUBLE_CHECKS=crash makes them fail to run, and DOUBLE_CHECKS=tell makes them refuse with how they were run.
"""

import argparse
import getpass
import json
import os
from pathlib import Path

TYPES = {"int": int, "float": float, "str": str}


def add_flags(parser, flags):
    for name, flag in flags.items():
        if "same_as" in flag or (name.startswith("no-") and name[3:] in flags):
            continue
        names = [f"--{each}" for each in flags if each == name or flags[each].get("same_as") == name]
        names.sort(key=lambda each: each != f"--{name}")
        options = {"default": flag.get("default"), "help": flag.get("deprecated", "").replace("%", "%%")}
        if f"no-{name}" in flags:
            options["action"] = argparse.BooleanOptionalAction
        elif flag["takes"] == "0":
            options["action"] = "store_true"
        else:
            options["nargs"] = None if flag["takes"] == "1" else flag["takes"]
            options["type"] = TYPES.get(flag.get("type"))
            if "choices" in flag:
                options["choices"] = list(map(options["type"] or str, flag["choices"]))
        parser.add_argument(*names, **options)


class ServerArgs(argparse.Namespace):
    @staticmethod
    def add_cli_args(parser):
        add_flags(parser, json.loads(Path(__file__).with_name("description.json").read_bytes())["flags"])

    def resolve_once(self):
        from sglang.srt.environ import REMOVED_ENVS

        if os.environ.get("DOUBLE_CHECKS") == "crash":
            raise ImportError("libcuda.so.1: cannot open shared object file")
        if os.environ.get("DOUBLE_CHECKS") == "tell":
            seen = "canary" in Path("/proc/self/cmdline").read_text()
            raise ValueError(
                f"I am {getpass.getuser()}, listed with a secret: {seen}, given {self.ssl_keyfile_password}"
            )
        for name in REMOVED_ENVS.keys() & os.environ.keys():
            raise ValueError(f"Environment variable {name} was removed; {REMOVED_ENVS[name]}.")
        json.loads(Path(self.model_path, "config.json").read_bytes())

    def check_server_args(self):
        assert not (self.disable_cuda_graph_padding and self.enable_torch_compile), (
            "--disable-cuda-graph-padding is incompatible with --enable-torch-compile."
        )


def prepare_server_args(argv):
    parser = argparse.ArgumentParser(prog="sglang serve")
    ServerArgs.add_cli_args(parser)
    return parser.parse_args(argv, ServerArgs())
