---
# Writes a lock for a version of SGLang. It contacts no host.
- name: Lock a version of SGLang without contacting a host
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: false
  tasks:
    - name: Resolve the version, and write its lock # noqa: run-once[task]
      hearth.sglang.lock:
      run_once: true
