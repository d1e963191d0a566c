---
format: 1
description: SmolLM2-360M on one card, to prove a host before you give it a large model.
# This is the service of `make gpu`, and the README's. It has run on an H200.
status: tested
model: HuggingFaceTB/SmolLM2-360M-Instruct
revision: a10cc1512eabd3dde888204e902eca88bddb4951
served_name: smollm2
engine:
  version: "0.5.23"
args:
  tp-size: 1
  tool-call-parser: hermes
  max-total-tokens: 32768  # small, so that the cache gate fills it in seconds
  cuda-graph-max-bs-decode: 4
files:
  chat-template: templates/smollm2-tools.jinja  # The model's own shows it no tools.
cache:
  host_memory_gb: 6
  disk_gb: 1

# The cases are ones that a model this small can do. Each is judged as strictly as for any other model.
gates:
  health: {select: [prose, accents, stop-string, message-shapes], concurrency: 2, max_tokens: 64}
  tool_calls: {select: [auto, required], max_tokens: 64}
  json: {select: [flat], modes: [plain], max_tokens: 64, stages: [direct]}
  responses: {select: [streamed], max_tokens: 64, stages: [direct]}
  messages: {select: [streamed, count-tokens], max_tokens: 64, stages: [direct]}
  retrieval: {lengths: [700], decoys: 0, seed: 1, max_tokens: 64}
  cache: {prefix_tokens: 340, seed: 2, max_tokens: 64}
  speed: {runs: 3}
