---
format: 1
description: SmolLM2-360M on a CPU. A real engine and a real model that need no GPU, for the demo and the tests.
status: tested
model: HuggingFaceTB/SmolLM2-360M-Instruct
revision: a10cc1512eabd3dde888204e902eca88bddb4951
device: cpu
served_name: smollm2
engine:
  version: "0.5.23"
  patches: [cpu-rotary-embedding, redact-api-keys]
args:
  attention-backend: torch_native
  dtype: float32  # BF16 reads a prompt nine times slower on a CPU that has no instructions for it
  max-total-tokens: 8192
  sleep-on-idle: true  # or the idle scheduler keeps a core busy
  tool-call-parser: hermes
files:
  chat-template: templates/smollm2-tools.jinja
env:
  OMP_WAIT_POLICY: PASSIVE  # threads that spin while they wait starve a small machine
needs:
  host_memory_gb: 5

# The cases are ones that a model this small can do. Each is judged as strictly as for any other model.
gates:
  health:
    # A paragraph takes too long on a CPU for every run, and sampled prose from so small a model is a matter of luck.
    select: [stop-string]
    concurrency: 2
    max_tokens: 64
    timeout: 600
  tool_calls:
    select: [auto, required]
    max_tokens: 64
  json:
    select: [flat]
    modes: [plain]
    max_tokens: 64
    stages: [direct]
  coding:
    select: [add]
    max_tokens: 64
    stages: [direct]
  responses:
    select: [streamed]
    max_tokens: 64
    stages: [routed]
  messages:
    select: [streamed, count-tokens]
    max_tokens: 64
    stages: [direct]
  admission:
    select: [long-prompt, long-prompt-streamed]
    max_tokens: 64
  retrieval:
    lengths: [700]
    decoys: 0
    seed: 1
    max_tokens: 64
  fidelity:
    replies: 1
    reply_tokens: 40
  vision:
    skip: SmolLM2 reads no images.
  cache:
    skip: SGLang's hierarchical cache needs CUDA.
  speed:
    skip: On a CPU that other work shares, speed measures the machine's load and not the release.
