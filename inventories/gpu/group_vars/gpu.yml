---
# Every key is described in docs/reference/services.md. To check this file without touching a host:
#   ansible-playbook playbooks/validate.yml -i inventories/gpu
sglang_services:
  - name: primary
    recipe: qwen3.8-27b-fp8 # or `model: org/name`, for a model with no recipe
    engine: {version: 0.5.23} # a wheel; without this line, the recipe's image
    gpus: [0]
    aliases: [llm.primary, vision.general, vision.ocr]
    standby: true # a replaced release sleeps, so that a rollback takes seconds (docs/guides/rollback.md)
    # Any SGLang flag, laid over the recipe's:
    # args:
    #   max-queued-requests: 16

# Cards that must stay empty:
# sglang_idle_gpus: [1]

# Host memory, in GB, for the hierarchical KV cache of all services together:
# sglang_cache_host_memory_gb: 200
