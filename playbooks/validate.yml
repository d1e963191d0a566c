---
# Checks the inventory and prints each service's final flags. It contacts no host.
- name: Check the inventory without contacting a host
  hosts: "{{ [lookup('hearth.sglang.matched', 'gpu', or_else='balancer')] + groups.balancer | default([]) }}"
  gather_facts: false
  become: false
  tasks:
    - name: Resolve each service, and check every variable
      hearth.sglang.validate:
