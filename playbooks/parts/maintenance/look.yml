---
# Also outside --limit, since those hosts decide whether an alias keeps one.
- name: Ask every host what it serves # noqa: run-once[task]
  hearth.sglang.maintenance:
    operation: look
  delegate_to: "{{ item }}"
  loop: "{{ groups.gpu }}"
  run_once: true
  register: _maintenance_looks
