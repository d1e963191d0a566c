"""The engine's state: its settings, admission, cache and counters."""

from __future__ import annotations

import os
import random
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import faults, flags, lora, template
from .brain import Answer, Prompt
from .prefixes import PrefixCache, tokenize
from .spoil import answer_with, deliver, misremember

_TEMPLATE_TOKENS, _IMAGE_TOKENS = 8, 64


def log(line: str) -> None:
    print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {line}", flush=True)


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Output:
    answer: Answer
    prompt_tokens: int
    output_tokens: int
    cached: dict[str, int]
    prompt: Prompt
    written: str  # before the parsers


class Engine:
    def __init__(self, argv: Sequence[str]) -> None:
        self.argv = list(argv)
        self.settings, asked = flags.resolve(argv)
        self.faults = faults.checked([*asked, *os.environ.get("DOUBLE_FAULTS", "").split(",")])
        self.token_seconds = float(os.environ.get("DOUBLE_TOKEN_SECONDS", "0.002"))
        if self.settings.get("disable_cuda_graph"):
            self.token_seconds *= 10
        self.adapters = lora.load(self.settings)
        self.ready = True
        self.draining = False
        self.offloaded: set[str] = set()
        self.lock = threading.Lock()
        self.counts = {"requests": 0, "in_flight": 0, "most_in_flight": 0, "hangups": 0}
        self.last_body_sha256: str | None = None
        self.device_tokens = self.settings["max_total_tokens"] or 65536
        tiered = self.settings["enable_hierarchical_cache"]
        self.host_tokens = int(self.device_tokens * self.settings["hicache_ratio"]) if tiered else 0
        self._cache = PrefixCache(self.device_tokens, self.host_tokens)
        self._seed = self.settings.get("random_seed") or random.randrange(2**30)
        self._totals = {"prompt": 0, "device": 0, "host": 0}
        self._last_content = ""
        self._has_refused = False
        self._pooled: set[str] = set()

    @property
    def name(self) -> str:
        return "another-model" if "wrong_model" in self.faults else self.settings["served_model_name"]

    @property
    def context(self) -> int:
        return (self.settings["context_length"] or 131072) // (2 if "short_context" in self.faults else 1)

    def count(self, name: str, step: int = 1) -> None:
        with self.lock:
            self.counts[name] += step
            self.counts["most_in_flight"] = max(self.counts["most_in_flight"], self.counts["in_flight"])

    def _admit(self, prompt: Prompt, tokens: int) -> None:
        limits = self.settings["limit_mm_data_per_request"]
        images = 0 if "refuses_images" in self.faults else limits.get("image", 1000)
        if "server_error" in self.faults or ("dies_on_refusal" in self.faults and self._has_refused):
            raise Refusal(500, "Internal server error")
        if len(prompt.images) > images and "admits_images" not in self.faults:
            reason = f"Image count {len(prompt.images)} exceeds limit {images} per request."
        elif prompt.videos > limits.get("video", 1000) and "admits_video" not in self.faults:
            reason = f"Video count {prompt.videos} exceeds limit {limits['video']} per request."
        elif tokens + prompt.limit > self.context and "admits_long" not in self.faults:
            reason = f"The input ({tokens} tokens) is longer than the model's context length ({self.context} tokens)."
        else:
            return
        self._has_refused = True
        raise Refusal(500 if "refusal_is_500" in self.faults else 400, reason)

    def generate(self, prompt: Prompt) -> Output:
        switches = self.faults
        if "drops_second_image" in switches:
            del prompt.images[1:]
        tokens = tokenize(prompt.text)
        if "clips_prompt" in switches and len(tokens) > 1500:
            tokens = tokens[-1500:]
            prompt.turns = [("user", "".join(tokens))]
        size = len(tokens) + _TEMPLATE_TOKENS + _IMAGE_TOKENS * len(prompt.images)
        self._admit(prompt, size)
        prompt.limit = prompt.limit or min(512, self.context - size)
        cached, restored = self._cache.use(tokens, read_host="cache_never_loads" not in switches)
        if "claims_cache" in switches:
            cached["device"] = size - 1
        answer = answer_with(switches, prompt, size)
        if prompt.adapter and answer.content and "ignores_adapters" not in switches:
            answer.content = f"{self.adapters[prompt.adapter][1]} {answer.content}".lstrip()
        if ("cache_corrupt" in switches and (cached["host"] or restored)) or (
            "cache_corrupt_later" in switches and restored
        ):
            answer.content = answer.content and misremember(answer.content)
        if "prefix_hit_wrong" in switches and cached["device"] > 256:
            answer.content = "I am not sure what you mean."
        if "cache_breaks_tools" in switches and cached["host"] and answer.calls:
            answer = Answer("The vault is open now.")
        with self.lock:
            own = answer.content
            if "crosstalk" in switches and self.counts["in_flight"] > 1:
                answer.content = self._last_content
            if "wide_batch_wrong" in switches and self.counts["in_flight"] >= 16:
                answer.content = misremember(answer.content)
            self._last_content = own
            for name, amount in {"prompt": size, **cached}.items():
                self._totals[name] += amount
            if "restarts" in switches:
                self._seed += 1
        calls = template.calls_as_text(answer.calls)
        made, written = _cut(answer, prompt.limit), template.written(answer)
        if calls and not answer.calls:  # it was cut off in one
            written += "".join(tokenize(calls)[: prompt.limit])
        deliver(switches, prompt, answer)
        return Output(answer, size, made, cached, prompt, written)

    def adapter(self, body: dict[str, Any]) -> str | None:
        name = lora.chosen(body)
        if name and not self.adapters:
            raise Refusal(400, "LoRA adapter was requested, but LoRA is not enabled.")
        if name and name not in self.adapters:
            raise Refusal(400, f"Got LoRA adapter that has never been loaded: {name}")
        return name

    def pooled(self, texts: Sequence[str]) -> set[str]:
        """Count these texts as work done. Returns those that it has seen before."""
        with self.lock:
            seen = self._pooled.intersection(texts)
            self._pooled.update(texts)
            self._totals["prompt"] += sum(len(tokenize(text)) for text in texts)
        return seen

    def models(self) -> dict[str, Any]:
        vllm = "like_vllm" in self.faults
        card = {"id": self.name, "object": "model", "created": int(time.time()), "parent": None}
        card.update(owned_by="vllm" if vllm else "sglang", root=self.settings["model_path"] if vllm else self.name)
        adapters = [
            {**card, "id": name, "root": path, "parent": self.name, "max_model_len": None}
            for name, (path, _mark) in self.adapters.items()
        ]
        return {"object": "list", "data": [{**card, "max_model_len": self.context}, *adapters]}

    def model_info(self) -> dict[str, Any]:
        path = "/models/another" if "wrong_weights" in self.faults else self.settings["model_path"]
        return {
            "model_path": path,
            "served_model_name": self.name,
            "tokenizer_path": path,
            "is_generation": not self.settings.get("is_embedding"),
            "reasoning_parser": self.settings["reasoning_parser"],
            "tool_call_parser": self.settings["tool_call_parser"],
            "has_image_understanding": True,
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
        }

    def server_info(self) -> dict[str, Any]:
        graphs = {
            phase: {"backend": self.settings.get(f"cuda_graph_backend_{phase}", backend)}
            for phase, backend in (("decode", "full"), ("prefill", "breakable"))
        }
        info = {**self.settings, "cuda_graph_config": graphs, "random_seed": self._seed}
        if "silent_override" in self.faults:
            info.update(ep_size=8, cuda_graph_config={phase: {"backend": "disabled"} for phase in graphs})
        state = {"effective_max_running_requests_per_dp": self.settings["max_running_requests"] or 48}
        if "draft_never_accepted" in self.faults:
            state["avg_spec_accept_length"] = 1.03
        return {
            **info,
            "launch_command": " ".join(self.argv),
            "status": "ready",
            "max_total_num_tokens": self.device_tokens,
            "max_req_input_len": self.context - 6,
            "internal_states": [state],
            "version": "0.5.23",
        }

    def metrics(self) -> str:
        samples = [
            ("prompt_tokens_total", "", self._totals["prompt"]),
            ("num_requests_total", "", self.counts["requests"]),
            ("num_running_reqs", "", self.counts["in_flight"]),
            ("num_queue_reqs", "", 0),
            ("max_total_num_tokens", "", self.device_tokens),
            ("hicache_host_total_tokens", "", self.host_tokens),
        ]
        for tier in ("device", "host"):
            if self._totals[tier]:  # absent, not zero, until the first hit
                samples.append(("cached_tokens_total", f'cache_source="{tier}",', self._totals[tier]))
        model = self.name.replace("\\", "\\\\").replace('"', '\\"')
        return "".join(f'sglang:{name}{{{tag}model_name="{model}"}} {float(value)}\n' for name, tag, value in samples)


def _cut(answer: Answer, limit: int) -> int:
    """Stop at the token limit, and return the number of tokens generated."""
    reasoning, content = tokenize(answer.reasoning), tokenize(answer.content)
    total = len(reasoning) + len(content) + sum(1 + len(tokenize(call["arguments"])) for call in answer.calls) + 1
    if total > limit:
        answer.reasoning = "".join(reasoning[:limit])
        answer.content = "".join(content[: max(0, limit - len(reasoning))])
        answer.calls, answer.finish = [], "length"
    return min(total, limit)
