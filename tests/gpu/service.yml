---
# The service that `make gpu` runs. An inventory's gpu_suite_service is laid over it.
name: gpu-suite
model: HuggingFaceTB/SmolLM2-360M-Instruct
served_name: smollm2
gpus: [0]
engine:
  version: 0.5.23
args:
  tool-call-parser: hermes
  max-total-tokens: 32768 # small, so that the cache gate fills it in seconds
  cuda-graph-max-bs-decode: 4
cache:
  host_memory_gb: 6
  disk_gb: 1 # less than the cache gate writes

# The cases are ones that a model this small can do. Each is judged as strictly as for any other model.
gates:
  health: {select: [prose, accents, stop-string, message-shapes], concurrency: 2, max_tokens: 64, demand: ["*"]}
  tool_calls: {select: [auto, required], max_tokens: 64, demand: ["*"]}
  json: {select: [flat], modes: [plain], max_tokens: 64, stages: [direct]}
  responses: {select: [streamed], max_tokens: 64, stages: [direct]}
  messages: {select: [streamed, count-tokens], max_tokens: 64, stages: [direct]}
  retrieval: {lengths: [700], decoys: 0, seed: 1, max_tokens: 64, demand: ["*"]}
  cache: {prefix_tokens: 340, seed: 2, max_tokens: 64}
  speed: {runs: 3}
