"""Which of a build's parsers suit a model. A program for the build's own interpreter, which imports nothing of ours.

A known call, thought and answer are rendered through the model's chat template, which shows how the model writes
them. A parser fits if it gives them back. SGLang's own guess only decides between parsers that do equally well, and
where the template shows nothing.
"""

from __future__ import annotations

import copy
import importlib
import importlib.util
import inspect
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

TOOLS, REASONING = "tool-call-parser", "reasoning-parser"
QUESTION, THOUGHT, ANSWER = "Is it warm in Oslo", "Let me weigh that", "It is rather cold"
CALLS = [("get_weather", {"city": "New York", "days": 3}), ("get_weather", {"city": "Oslo", "days": 1})]
SCHEMA = {"city": {"type": "string", "description": "A city"}, "days": {"type": "integer", "description": "How many"}}
TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city",
        "parameters": {"type": "object", "properties": SCHEMA, "required": list(SCHEMA)},
    },
}
# The ways in which callers turn thinking on and off. The first of all is a request that says nothing.
_KEYS = ("enable_thinking", "thinking")
ON: list[dict[str, Any]] = [*({"chat_template_kwargs": {key: True}} for key in _KEYS), {"reasoning_effort": "high"}]
OFF: list[dict[str, Any]] = [*({"chat_template_kwargs": {key: False}} for key in _KEYS), {"reasoning_effort": "none"}]
SWITCHES = [{}, *ON, *OFF]
# The forms in which templates take an earlier turn's reasoning.
THOUGHTS: list[dict[str, Any]] = [
    {"content": ANSWER, "reasoning_content": THOUGHT, "reasoning": THOUGHT, "thinking": THOUGHT},
    {"content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]},
    {"content": {"blocks": [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": ANSWER}]}},
]
OWN_CODE = "SGLang prompts this model by code of its own, to which it belongs"
_MARKER = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_MARKED_ID = rf"(?:{_MARKER})call0000\d"


class Verdict(NamedTuple):
    chosen: str | None
    why: str
    fitting: list[str]  # all that passed; empty if the template allows no trial
    guess: str | None = None


def _module(name: str, earlier_name: str | None = None) -> Any:
    if earlier_name and not importlib.util.find_spec(f"sglang.srt.{name}"):
        name = earlier_name
    return importlib.import_module(f"sglang.srt.{name}")


def _make(kind: Callable[..., Any], *args: Any, **offered: Any) -> Any:
    """With those of the keywords that this version takes."""
    taken = inspect.signature(kind).parameters
    return kind(*args, **{name: value for name, value in offered.items() if name in taken})


def _pieces(text: str) -> list[str]:
    """About as a tokenizer would cut it: a marker is never split."""
    return re.findall(rf"{_MARKER}|\w+|.", text, re.DOTALL)


def _shared(one: list[str], other: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _are_kin(reasoning_parser: str, tool_parser: str | None) -> bool:
    return reasoning_parser.replace("-", "") == (tool_parser or "").replace("-", "")


def _replaces_the_template(tool_parser: str | None) -> bool:
    """With some parsers, the server writes its prompts by code of its own."""
    with suppress(ModuleNotFoundError):
        config = SimpleNamespace(architectures=[], model_type="")
        encoding = _module("entrypoints.openai.chat_encoding").resolve_chat_encoding_spec
        return bool(encoding(hf_config=config, tokenizer=None, tool_call_parser=tool_parser))
    return False


def _best_first(scores: dict[str, tuple[Any, ...] | None]) -> list[str]:
    """Those that passed. Equals stay in SGLang's order, in which a parser's first name is its usual one."""
    passed = {name: score for name, score in scores.items() if score}
    return sorted(passed, key=passed.__getitem__, reverse=True)


class Vocabulary:
    """The tokenizer, for parsers that look in it for the model's markers. Whatever the template writes is one."""

    def __init__(self, tokenizer: Any, text: str) -> None:
        self._tokenizer = tokenizer
        self._words = {**dict.fromkeys(re.findall(_MARKER, text), 0), **tokenizer.get_vocab()}

    def get_vocab(self) -> dict[str, int]:
        return self._words

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)


class Template:
    """A model's chat template, as the server would load and fill it."""

    def __init__(self, tokenizer: Any, manager: Any, defaults: dict[str, Any]) -> None:
        self.tokenizer, self.manager, self.defaults = tokenizer, manager, defaults
        self.source = str(tokenizer.chat_template)
        self.shown = ""  # all that it has rendered

    def request(self, switch: dict[str, Any]) -> Any:
        request = _module("entrypoints.openai.protocol").ChatCompletionRequest(
            model="model", messages=[{"role": "user", "content": QUESTION}], **copy.deepcopy(switch)
        )
        if self.defaults:
            request.chat_template_kwargs = {**self.defaults, **(request.chat_template_kwargs or {})}
        config = getattr(self.manager, "reasoning_config", None)
        if getattr(config, "special_case", None) == "hunyuan_effort":  # the server gives this switch a default
            _module("parser.hunyuan_reasoning").normalize_hunyuan_reasoning_effort(request, "hunyuan", config)
        return request

    def render(self, turn: dict[str, Any] | None, switch: dict[str, Any], tools: bool = False) -> str:
        """The question with the assistant's turn, or with the prompt for one. Empty if the template refuses."""
        request = self.request(switch)
        options = dict(getattr(self.tokenizer, "special_tokens_map", {}))
        if request.reasoning_effort:
            options["reasoning_effort"] = request.reasoning_effort
        options.update(request.chat_template_kwargs or {})
        messages = [{"role": "user", "content": QUESTION}]
        if turn:
            messages.append({"role": "assistant", "reasoning_content": "", **turn})
        render = importlib.import_module("transformers.utils.chat_template_utils").render_jinja_template
        options.update(chat_template=self.source, add_generation_prompt=not turn)
        for offered in ([TOOL], [TOOL["function"]]) if tools else (None,):
            with suppress(Exception):  # a template raises whatever it likes
                text: str = render([copy.deepcopy(messages)], tools=offered, **options)[0][0]
                self.shown += text
                return text
        return ""

    def opening(self, switch: dict[str, Any], tools: bool = False) -> str:
        """What stands between the question and the model's first token."""
        return self.render(None, switch, tools).rpartition(QUESTION)[2]

    def reply(self, turn: dict[str, Any], switch: dict[str, Any], tools: bool = False) -> str:
        """What the model writes for this turn: the rendering without the prompt and without the end of the turn."""
        written = _pieces(self.render(turn, switch, tools).rpartition(QUESTION)[2])
        written = written[_shared(written, _pieces(self.opening(switch, tools))) :]
        ending = _pieces(self.render({"content": ANSWER}, switch, tools).rpartition(ANSWER)[2])
        return "".join(written[: len(written) - _shared(written[::-1], ending[::-1])]).lstrip()

    def guesses(self) -> tuple[str | None, str | None]:
        """SGLang's, for tools and for reasoning."""
        if not hasattr(self.manager, "suggested_tool_call_parser"):
            return None, None
        known = (self.source, self.tokenizer, self.manager.reasoning_config)
        detection = _module("parser.template_detection")
        return (
            detection.detect_tool_call_parser(*known, self.manager.force_reasoning),
            detection.detect_reasoning_parser(*known, self.manager.force_reasoning),
        )


class ToolTrial:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.kind = _module("function_call.function_call_parser").FunctionCallParser
        self.prompt = template.render(None, {}, tools=True)
        self.samples = list(dict.fromkeys(self._samples()))

    def _samples(self) -> Iterator[tuple[str, str]]:
        """One call and two. Templates differ in the ids that they accept, and some take the arguments as text."""
        for written in (dict, json.dumps):
            for id_form in ("functions.{name}:{number}", "call0000{number}"):
                calls = []
                for number, (name, arguments) in enumerate(CALLS):
                    function = {"name": name, "arguments": written(arguments)}
                    calls.append(
                        {"id": id_form.format(name=name, number=number), "type": "function", "function": function}
                    )
                one, two = (self.template.reply({"content": "", "tool_calls": calls[:n]}, {}, True) for n in (1, 2))
                if "New York" in one:
                    yield one, two
                    # An id under a marker of its own is the server's, and the model does not write it.
                    yield re.sub(_MARKED_ID, "", one), re.sub(_MARKED_ID, "", two)

    def _parser(self, name: str) -> Any:
        tools = [_module("entrypoints.openai.protocol").Tool(**TOOL)]
        return _make(self.kind, tools, name, tokenizer=self.template.tokenizer)

    def _gives(self, name: str, text: str, count: int, streamed: bool) -> bool:
        with suppress(Exception):  # as a parser may, on another model's format
            parser = self._parser(name)
            if not streamed:
                calls = parser.parse_non_stream(text)[1] if parser.has_tool_call(text) else []
                return [(call.name, json.loads(call.parameters)) for call in calls] == CALLS[:count]
            parts = [part for piece in [*_pieces(text), "", ""] for part in parser.parse_stream_chunk(piece)[1]]
            parts += parser.parse_stream_end()[1] if hasattr(parser, "parse_stream_end") else []
            names = [part.name for part in parts if part.name]
            return [(*names, json.loads("".join(part.parameters or "" for part in parts)))] == CALLS[:1]
        return False

    def _own_call(self, name: str) -> str:
        """A call as the parser would force one."""
        tool, arguments = CALLS[0]
        with suppress(Exception):  # not every parser forces calls
            form = self._parser(name).detector.structure_info()(tool)
            return f"{form.begin}{json.dumps(arguments)}{form.end}"
        return ""

    def _own_start(self, name: str) -> str:
        return self._own_call(name).partition(CALLS[0][0])[0].rstrip('"')

    def _is_asked_for(self, name: str) -> bool:
        """Whether the prompt shows how this parser's calls start: a marker, and JSON after it."""
        start = self._own_start(name)
        return bool(re.search(_MARKER, start)) and '"' in start and _squeezed(start) in _squeezed(self.prompt)

    def _opener(self, name: str) -> str:
        """The first marker of a call, for which the parser waits."""
        with suppress(Exception):  # not every parser has one
            return str(re.findall(_MARKER, self._parser(name).detector.bot_token)[0])
        return ""

    def _score(self, name: str, guess: str | None) -> tuple[Any, ...] | None:
        start = self._own_start(name)
        simplest = -len(self.kind.ToolCallParserEnum[name].__mro__)
        scores: list[tuple[Any, ...]] = []
        for one, two in self.samples:
            if self._gives(name, one, 1, streamed=False):
                own_format = bool(start) and start.replace(" ", "") in one.replace(" ", "")
                streams, several = self._gives(name, one, 1, streamed=True), self._gives(name, two, 2, streamed=False)
                opens = bool(self._opener(name)) and self._opener(name) in one
                scores.append((name == guess, streams, several, opens, own_format, simplest))
        if not self.samples and self._is_asked_for(name):
            # A model that only follows an example varies its line breaks, so the parser that bears most is best.
            forms = [self._own_call(other) for other in self.kind.ToolCallParserEnum if self._is_asked_for(other)]
            borne = sum(self._gives(name, form, 1, streamed=False) for form in forms)
            shortest = -len(inspect.getsource(self.kind.ToolCallParserEnum[name]))  # a longer one knows other formats
            scores.append((borne, name == guess, simplest, shortest))
        return max(scores, default=None)

    def verdict(self, guess: str | None, reasoning_parsers: list[str]) -> Verdict:
        scores = {name: self._score(name, guess) for name in self.kind.ToolCallParserEnum}
        fitting = _best_first(scores)
        if fitting and self.samples:
            return Verdict(fitting[0], "it reads a call as the chat template writes one", fitting)
        if fitting:
            return Verdict(fitting[0], "it reads calls in the form that the chat template asks for", fitting)
        if "get_weather" not in self.prompt:
            return Verdict(None, "the chat template does not show tools to the model", [])
        # Some formats put the call into a channel, whose header the template writes otherwise than the model.
        is_known = guess and self._opener(guess) in self.template.tokenizer.get_vocab()
        if is_known and (not self.samples or guess in reasoning_parsers):
            return Verdict(guess, "SGLang suggests it, and the model knows its markers", [])
        return Verdict(None, "none of this build's parsers reads the model's calls", [])


class Mode(NamedTuple):
    """One way to ask, and how the template then writes a turn."""

    switch: dict[str, Any]
    opening: str
    thinking: str  # empty if the template leaves reasoning out
    plain: str


class ReasoningTrial:
    def __init__(self, template: Template) -> None:
        self.template = template
        self.kind = _module("parser.reasoning_parser").ReasoningParser
        serving = _module("entrypoints.openai.serving_chat").OpenAIServingChat
        self.server_kind: Any = type("Unstarted", (serving,), {"__getattr__": lambda server, name: None})
        self.modes: list[Mode] = []
        prompts = [template.render(None, switch) for switch in SWITCHES]
        with_tools = template.render(None, {}, tools=True)
        self.tool_markers = [each for each in re.findall(_MARKER, with_tools) if each not in prompts[0]]
        for switch, prompt in zip(SWITCHES, prompts):
            if prompt and (not switch or prompt != prompts[0]):  # or the template does not know this switch
                replies = [template.reply(turn, switch) for turn in THOUGHTS]
                thinking = next((text for text in replies if self._is_thinking(text)), "")
                plain = template.reply({"content": ANSWER}, switch)
                self.modes.append(Mode(switch, template.opening(switch), thinking, plain))

    @staticmethod
    def _is_thinking(text: str) -> bool:
        """As opposed to a turn that a template did not understand, and printed as it was."""
        return THOUGHT in text and ANSWER in text and not re.search("""["']type["']""", text)

    def _parser(self, name: str, switch: dict[str, Any]) -> Any:
        """As the server makes it, which decides for each request whether the reply starts as reasoning."""
        template, request = self.template, self.template.request(switch)
        server = object.__new__(self.server_kind)
        server.reasoning_parser, server.template_manager = name, template.manager
        server._reasoning_detector = _make(self.kind, name, tokenizer=template.tokenizer).detector
        forced = template.manager.force_reasoning or server._get_reasoning_from_request(request)
        return _make(self.kind, name, True, forced, request=request, tokenizer=template.tokenizer)

    def _gives(self, name: str, mode: Mode, text: str, thought: str) -> bool:
        """Whether the text is parted into this thought and the answer, whole and streamed."""
        parser = self._parser(name, mode.switch)
        streamed = [parser.parse_stream_chunk(piece) for piece in _pieces(text)]
        streamed += [parser.parse_stream_end()] if hasattr(parser, "parse_stream_end") else []
        for parts in ([self._parser(name, mode.switch).parse_non_stream(text)], streamed):
            reasoning, answer = ("".join(part[n] or "" for part in parts).strip() for n in (0, 1))
            if (reasoning, answer) != (thought, ANSWER):
                return False
        return True

    def _score(self, name: str, guess: str | None, tool_parser: str | None) -> tuple[Any, ...] | None:
        """None unless it finds the reasoning in some mode, and loses the answer in none."""
        template, detector = self.template, self._parser(name, {}).detector
        start, end = detector.think_start_token, detector.think_end_token
        rendered = any(mode.thinking for mode in self.modes)
        opens = any(mode.opening.rstrip().endswith(start) for mode in self.modes)
        if not rendered and not opens and end not in template.source + template.shown:
            return None
        closed = [mode for mode in self.modes if mode.opening.rstrip().endswith(end)]
        is_kin = _are_kin(name, tool_parser)
        # A model that never thinks can have the very template of one that always does. So a parser may take a reply
        # for reasoning unasked only if the template can turn thinking off, or was surely made for that parser.
        is_on = getattr(getattr(template.manager, "reasoning_config", None), "default_enabled", False)
        thinks_unasked = bool(closed or is_on or (is_kin and end in template.shown))
        start += getattr(detector, "think_start_self_label", "")
        finds, takes_unasked = 0, False
        for mode in self.modes:
            if mode.opening.rfind(start) > mode.opening.rfind(end):  # the prompt has begun the reasoning
                found = self._gives(name, mode, mode.thinking or f"{THOUGHT}{end}{ANSWER}", THOUGHT)
                if not found and not mode.switch:
                    return None
                finds += found
                continue
            plain = re.sub(rf"^({re.escape(start)})?\s*{re.escape(end)}", "", mode.plain) or ANSWER
            if not self._gives(name, mode, plain, ""):
                if mode in closed or mode.switch in OFF or not (mode.switch or thinks_unasked):
                    return None
                takes_unasked = takes_unasked or not mode.switch
            if mode not in closed and (mode.thinking or not rendered):
                finds += self._gives(name, mode, mode.thinking or f"{start}{THOUGHT}{end}{ANSWER}", THOUGHT)
        if not finds:
            return None
        # Some parsers end the reasoning where it only speaks of a call's marker, and the real call is then lost.
        musing = " ".join([THOUGHT, *self.tool_markers])
        lets_muse = any(self._gives(name, mode, f"{start}{musing}{end}{ANSWER}", musing) for mode in self.modes)
        return name == guess, finds, not takes_unasked, is_kin, lets_muse

    def verdict(self, guess: str | None, tool_parser: str | None) -> Verdict:
        kin = [name for name in self.kind.DetectorMap if _are_kin(name, tool_parser)]
        if kin and _replaces_the_template(tool_parser):
            return Verdict(kin[0], OWN_CODE, [])
        scores = {}
        for name in self.kind.DetectorMap:
            with suppress(Exception):  # as a parser may, on another model's format or tokenizer
                scores[name] = self._score(name, guess, tool_parser)
        if not scores:
            raise RuntimeError("This SGLang makes its reasoning parsers in a way that the trial does not know.")
        fitting = _best_first(scores)
        if fitting:
            return Verdict(fitting[0], "it parts reasoning from the answer as the chat template marks them", fitting)
        if any(mode.thinking for mode in self.modes):
            return Verdict(None, "none of this build's parsers finds the model's reasoning and keeps its answers", [])
        return Verdict(None, "", [])  # it does not think, so it lacks nothing


def judge(template: Template) -> dict[str, Verdict]:
    tool_trial, reasoning_trial = ToolTrial(template), ReasoningTrial(template)
    template.tokenizer = Vocabulary(template.tokenizer, template.source + template.shown)
    tool_guess, reasoning_guess = template.guesses()
    tools = tool_trial.verdict(tool_guess, [])
    reasoning = reasoning_trial.verdict(reasoning_guess, tools.chosen or tool_guess)
    if not tools.chosen:
        tools = tool_trial.verdict(tool_guess, reasoning.fitting)
    return {TOOLS: tools._replace(guess=tool_guess), REASONING: reasoning._replace(guess=reasoning_guess)}


def verdicts(flags: dict[str, Any]) -> dict[str, Verdict]:
    """`flags` are those of the engine's that bear on its prompts."""
    loading, model = _module("hf_transformers", "utils.hf_transformers"), flags["model-path"]
    trust, place = bool(flags.get("trust-remote-code")), flags.get("tokenizer-path", model)
    tokenizer = loading.get_tokenizer(
        place, tokenizer_mode=flags.get("tokenizer-mode", "auto"), trust_remote_code=trust
    )
    own = getattr(tokenizer, "chat_template", None)
    if Path(model, "chat_template.json").exists():  # a multimodal model's processor has it
        own = json.loads(Path(model, "chat_template.json").read_bytes())["chat_template"]
    if isinstance(own, dict):
        own = own[flags.get("hf-chat-template-name") or next(iter(own))]
    config = SimpleNamespace(hf_config=loading.get_config(model, trust_remote_code=trust))
    owner = SimpleNamespace(tokenizer=tokenizer, processor=SimpleNamespace(chat_template=own), model_config=config)
    detects = importlib.util.find_spec("sglang.srt.parser.template_detection") is not None
    manager = _module("parser.template_manager", "managers.template_manager").TemplateManager()
    manager.load_chat_template(owner, flags.get("chat-template"), model)
    is_python = getattr(manager, "python_chat_template", None)
    if getattr(tokenizer, "chat_template", None) and not manager.chat_template_name and not is_python:
        return judge(Template(tokenizer, manager, flags.get("default-chat-template-kwargs") or {}))
    found = {TOOLS: Verdict(None, "the model has no Jinja chat template", []), REASONING: Verdict(None, "", [])}
    if detects:
        server_args = _module("server_args").ServerArgs(
            model_path=model,
            tokenizer_path=place,
            trust_remote_code=trust,
            chat_template=flags.get("chat-template"),
            tool_call_parser="auto",
            reasoning_parser="auto",
        )
        detection = _module("parser.template_detection")
        detection.resolve_auto_parsers(server_args)
        for flag in found:
            guess = getattr(detection.resolving_view(server_args), flag.replace("-", "_"))
            if guess and not manager.chat_template_name:
                found[flag] = Verdict(guess, OWN_CODE, [], guess)
    return found


def verified_commands(repo: str | None, cards: list[str]) -> dict[str, list[dict[str, Any]]]:
    """By a card's name, those that the build ships for this model."""
    found: dict[str, list[dict[str, Any]]] = {}
    with suppress(ImportError, AttributeError):  # only some versions ship any
        guide = importlib.import_module("sglang.cli.interactive")
        recipes = sorted(guide._load_recipes(repo or ""), key=lambda recipe: recipe["mode"] != guide.MODES[0])
        for recipe, card in itertools.product(recipes, cards):
            if recipe["verified"] == "verified" and recipe["hw"] in guide._hardware_ids(card):
                command = {"cards": recipe["gpus"], "argv": guide.command_argv(recipe["command"]), "env": recipe["env"]}
                found.setdefault(card, []).append(command)
    return found


def main() -> None:
    """Reads the question as JSON, and prints an Advice after the question's `prefix`."""
    asked = json.load(sys.stdin)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a live engine may need all that is left of a card
    try:
        with suppress(ModuleNotFoundError):
            _module("plugins").load_plugins()  # one can add parsers
        parsers = {flag: verdict._asdict() for flag, verdict in verdicts(asked["flags"]).items()}
        advice: dict[str, Any] = {"parsers": parsers, "commands": verified_commands(asked["repo"], asked["cards"])}
    except Exception as error:
        advice = {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
    sys.stdout.write(f"\n{asked['prefix']}{json.dumps(advice)}\n")
    sys.stdout.flush()
    os._exit(0)  # whatever threads SGLang has started


if __name__ == "__main__":
    main()
