---
format: 1
description: Qwen3.8-27B in FP8 on one 96 GB card, for text, images and OCR, with a long context and one request at a time.

# Values that are not listed under `reported` come from SGLang's source and from other users' reports.
status:
  tested: false
  ran: >-
    Its flags have started SGLang 0.5.23 at full size on an H200, with dummy weights and the config of another model
    of the same architecture. Its image has not run.
  reported_by: its operator, by hand, on one RTX PRO 6000 Blackwell
  reported:
    - model
    - revision
    - engine.image
    - args.tp-size
    - args.context-length
    - args.max-running-requests
    - args.chunked-prefill-size
    - args.kv-cache-dtype
    - args.mem-fraction-static
    - args.max-mamba-cache-size
    - args.speculative-algorithm
    - args.speculative-num-steps
    - args.speculative-eagle-topk
    - args.speculative-num-draft-tokens
    - args.mm-feature-transport
    - args.default-chat-template-kwargs
    - args.disable-radix-cache
    - args.attention-backend
    - args.reasoning-parser
    - args.tool-call-parser
    - env.SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN
    - env.SGLANG_USE_CUDA_IPC_TRANSPORT
    - env.SGLANG_VIT_ENABLE_CUDA_GRAPH
    - env.SGLANG_MM_BUFFER_SIZE_MB

model: Qwen/Qwen3.8-27B-FP8
revision: 017b9c7af6b5689d5dd426a76e0bc077eb5ca20a

engine:
  # It holds SGLang at commit c4271c3fe1262fc2adbd162c33b25de5255251c5.
  image: lmsysorg/sglang@sha256:506525a5907ea22c9d445afb7c03603959b912de034d86915cf17da814f1a124

args:
  tp-size: 1
  context-length: 393216
  max-running-requests: 1
  chunked-prefill-size: 2048
  kv-cache-dtype: fp8_e4m3
  mem-fraction-static: 0.85
  disable-radix-cache: true
  max-mamba-cache-size: 5 # A running request takes one state slot, or five with the radix cache.
  attention-backend: flashinfer
  speculative-algorithm: EAGLE
  speculative-num-steps: 3
  speculative-eagle-topk: 1
  speculative-num-draft-tokens: 4
  mm-feature-transport: cpu
  limit-mm-data-per-request: {image: 2, video: 0} # The operator set these limits in their router.
  default-chat-template-kwargs: {enable_thinking: false} # A chat request can still turn it on.
  reasoning-parser: qwen3
  tool-call-parser: qwen3_coder

env:
  # The model's own context is 262,144, and SGLang refuses a longer one without this.
  SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN: "1"
  # The operator's images failed with CUDA IPC under WSL2, and worked with these and mm-feature-transport.
  SGLANG_USE_CUDA_IPC_TRANSPORT: "0"
  SGLANG_VIT_ENABLE_CUDA_GRAPH: "0"
  SGLANG_MM_BUFFER_SIZE_MB: "0"

cache: false # It extends the radix cache. A service that says `cache: true` gets both.

needs:
  compute_capability: "8.9"
  quantization: fp8

resolved:
  context_length: 393216
  max_running_requests: 1
  kv_cache_dtype: fp8_e4m3
  speculative_algorithm: EAGLE

# The operator also kept a second card empty (sglang_idle_gpus), and had a person approve the change.
gates:
  health: {}
  tool_calls: # Every case, plain and streamed.
    expect_reasoning: true
    extra_body: &thinking {temperature: 1.0, top_p: 0.95, top_k: 20, seed: 0} # Qwen's sampling: some cases think.
  json: {}
  coding: {}
  vision: {repeats: 3} # Six cases, OCR and an ordered pair among them. Reported: p50 0.588 s, p95 1.886 s.
  responses: {extra_body: *thinking} # The operator's router turned these into chat, so the image's own are unproven.
  admission: {}
  # It reaches the whole context, which is beyond the model's own and has no RoPE scaling. The operator tested only
  # 108,000 tokens, in 23.9 s. If the longest prompts fail, set context-length to 262144.
  retrieval: {}
  # Reported at this prompt size: first token 0.577 s, prefill 6,261 tok/s, decode 111.4 tok/s, end to end 0.962 s.
  # The floors are half of that. Lower them for a slower card.
  speed: {prompt_tokens: 4096, min_prefill_tok_s: 3100, min_decode_tok_s: 55}
  client: {skip: No client is named. List your agent clients under gates.client.cases.}
