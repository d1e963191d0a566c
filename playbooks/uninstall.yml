---
# Shows what uninstalling removes, and with `uninstall_confirm` removes it.
- name: Show what uninstalling removes, and with uninstall_confirm remove it
  hosts: "{{ [lookup('hearth.sglang.matched', 'gpu', or_else='balancer')] + groups.balancer | default([]) }}"
  gather_facts: false
  become: true
  tasks:
    - name: Uninstall
      hearth.sglang.host:
        operation: uninstall
