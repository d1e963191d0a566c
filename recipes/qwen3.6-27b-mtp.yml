---
format: 1
description: Qwen3.6-27B with multi-token prediction, on SGLang 0.5.11.

# Values that are not listed under `reported` come from SGLang's source and from other users' reports.
# The number of cards was not reported, so tp-size follows `gpus`. Nor was a commit: the first run pins one.
status:
  tested: false
  ran: >-
    It has started at full size under SGLang 0.5.11 on an H100, with dummy weights, Triton attention and the config
    of another model of the same architecture. That card's 80 GB held 96,312 tokens, which is less than one context.
  reported_by: its operator, by hand, on RTX PRO 6000 Blackwell
  reported:
    - engine.version
    - args.speculative-num-steps

model: Qwen/Qwen3.6-27B
revision: main

engine:
  version: 0.5.11

# This version turns prefill CUDA graphs off for multimodal architectures, even for text alone. Each start reports it.
args:
  # Speculation keeps a recurrent state for each request and draft token. For SGLang's default of 48 requests that is
  # 27.5 GiB, which one card does not have under its default fraction.
  max-running-requests: 8
  mem-fraction-static: 0.85
  speculative-algorithm: EAGLE
  speculative-num-steps: 3
  speculative-eagle-topk: 1
  speculative-num-draft-tokens: 4
  mamba-scheduler-strategy: extra_buffer # Speculation with the radix cache needs it.
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder

needs:
  compute_capability: "8.0"

resolved:
  speculative_algorithm: EAGLE
  cuda_graph_backend_decode: full

gates:
  health: &room # The model thinks before it answers, and greedy thinking can loop.
    max_tokens: 16384
    timeout: 3600
    extra_body: {temperature: 0.6, top_p: 0.95, top_k: 20, seed: 0} # Qwen's sampling for precise tasks.
  tool_calls: {<<: *room, expect_reasoning: true}
  json: *room
  coding: *room
  vision: {skip: This deployment serves text only.}
  responses: {skip: SGLang 0.5.11 takes no function tools in the Responses API and streams no text there for this model.}
  admission: *room
  retrieval: *room
  # The operator saw about 70 tok/s, and 35 to 40 after a bad redeploy. Lower the floor for a slower card.
  speed: {min_decode_tok_s: 50, tolerance: 0.25}
  client: {skip: No client is named. List your agent clients under gates.client.cases.}
