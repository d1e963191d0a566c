"""Only module_utils/sglang/ spells SGLang's flags, routes, variables, metrics, modules and log lines."""

import ast
import json
import re
from functools import cache
from pathlib import Path

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.traits import LINES
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

from tests.integration.build.support import READ_VERSIONS, stem, wheel

PLUGINS = Path(__file__).resolve().parents[3] / "plugins"
HOME = PLUGINS / "module_utils/sglang"
# It describes records as they were once written, and must not follow when SGLang's names change.
FROZEN = PLUGINS / "module_utils/base/migration.py"
# OpenAI's and Anthropic's.
STANDARD = re.compile(r"/v1/(models|chat/completions|completions|responses|embeddings|messages)\b.*")
OWN_NAMES = re.compile(r"\bSGLANG_[A-Z_]+|\bsglang:[a-z_]+|\bsglang\.(?:srt|cli|launch_server|bench)\w*")


@cache
def flags():
    return {flag for version in shipped.described_versions() for flag in shipped.description(version)["flags"]}


@cache
def routes():
    with wheel(READ_VERSIONS[-1]) as archive:
        table = json.loads(archive.read("sglang/srt/utils/auth_levels.json"))
    return {path for path in table if not path.endswith("/") and not STANDARD.fullmatch(path)}


@cache
def log_words():
    return [stem(line.pattern) for line in LINES if line.program == "SGLang"]


def in_text(text):
    found = [word for word in re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)+", text) if word in flags()]
    found += [path for path in re.findall(r"(?:^|(?<=[\s\"'`}])|(?<=engine))/[\w/-]+", text) if path in routes()]
    ungrouped = re.sub(r"\(\?:|[()]", "", text)  # it may be a pattern itself
    found += [words for words in log_words() if words in ungrouped]
    return found + OWN_NAMES.findall(text)


def is_prose_or_a_name_of_ours(node, parent):
    """A docstring, a module's manual, or the name of a gate's case."""
    if isinstance(parent, ast.Assign):
        return ast.unparse(parent.targets[0]) in ("DOCUMENTATION", "EXAMPLES", "RETURN")
    if isinstance(parent, ast.Call):
        return ast.unparse(parent.func) == "session.case" and parent.args[0] is node
    return isinstance(parent, ast.Expr)


def is_key_of_args(node, parent):
    """A flag of one word, such as dtype, is also plain English. It is known by where it is looked up."""
    if isinstance(parent, ast.Subscript):
        mapping = parent.value
    elif isinstance(parent, ast.Call) and isinstance(parent.func, ast.Attribute) and parent.args[:1] == [node]:
        mapping = parent.func.value
    elif isinstance(parent, ast.Compare) and isinstance(parent.ops[0], (ast.In, ast.NotIn)):
        mapping = parent.comparators[0]
    else:
        return False
    # A task's args are Ansible's.
    return re.search(r"(?<!task\.)\bargs('\]|', \{\}\))?$", ast.unparse(mapping)) is not None


def in_python(source):
    found = []
    for parent in ast.walk(ast.parse(source)):
        for node in ast.iter_child_nodes(parent):
            if not (isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes))):
                continue
            text = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
            if text in flags() and is_key_of_args(node, parent):
                found.append((node.lineno, text))
            elif (literals := in_text(text)) and not is_prose_or_a_name_of_ours(node, parent):
                found += [(node.lineno, literal) for literal in literals]
    return found


def in_router_file(source):
    """A `location` declares a route of the router's own."""
    lines = [(n, line) for n, line in enumerate(source.splitlines(), 1) if not re.match(r"\s*(location |//|#)", line)]
    return [(n, literal) for n, line in lines for literal in in_text(line)]


def test_nothing_outside_it_spells_one():
    found = []
    for path in sorted(PLUGINS.rglob("*")):
        read = {".py": in_python, ".js": in_router_file, ".conf": in_router_file}.get(path.suffix)
        if read and HOME not in path.parents and path != FROZEN:
            found += [f"{path.relative_to(PLUGINS)}:{line}: {literal}" for line, literal in read(path.read_text())]
    assert not found, "Move these into sglang/, behind a name that says what is meant:\n" + "\n".join(found)


@pytest.mark.parametrize(
    ("read", "planted", "literal"),
    [
        (in_python, 'size = release.args.get("tp-size")', "tp-size"),
        (in_python, 'kind = service["args"]["dtype"]', "dtype"),
        (in_python, 'words = ["--mem-fraction-static", "0.8"]', "mem-fraction-static"),
        (in_python, 'raise Fault(f"{name} is wrong: check `tool-call-parser`")', "tool-call-parser"),
        (in_python, "marker = b'api-key: '", "api-key"),
        (in_python, 'ask(f"http://127.0.0.1:{port}/flush_cache?timeout=1")', "/flush_cache"),
        (in_python, 'env["SGLANG_HOST_IP"] = address', "SGLANG_HOST_IP"),
        (in_python, 'metric("sglang:prompt_tokens_total")', "sglang:prompt_tokens_total"),
        (in_python, 'loaded = "Load weight end" in line', "Load weight end"),
        (in_python, 'busy = re.compile(r"(Prefill|Decode) batch")', "Decode batch"),
        (in_router_file, "if (path === '/v1/score') return;", "/v1/score"),
        (in_router_file, "proxy_pass http://$hearth_engine/metrics;", "/metrics"),
    ],
)
def test_a_planted_one_is_found(read, planted, literal):
    assert read(planted) == [(1, literal)]
