---
- name: Put each new release through SGLang's own checks
  hearth.sglang.host:
    operation: check_engines
