---
# Real SGLang and a real model on a bare host, as in `make demo`. It downloads about 5 GB.
platforms:
  - name: one
    image: bare
    network: online
    user: deploy
provisioner:
  inventory:
    group_vars:
      gpu:
        router_port: 28000 # not the demo's, which may be up
        promote_report_dir: ${MOLECULE_EPHEMERAL_DIRECTORY}/evidence
        sglang_services:
          - name: demo
            recipe: smollm2-cpu
            aliases: [llm.primary]
            args: # BF16 is the faster where this machine's CPU has instructions for it
              dtype: "{{ 'bfloat16' if '_bf16' in lookup('file', '/proc/cpuinfo') else 'float32' }}"
            env:
              OMP_NUM_THREADS: "1" # a second thread gains little, and takes the core of the tests that run beside these
scenario:
  test_sequence: [destroy, create, check, converge, verify, destroy]
