---
# Ansible ends a playbook when all of a play's hosts fail. With the others in this play, the summary still follows.
- name: Set up the balancer
  hosts: "{{ 'balancer:gpu' if groups.balancer | default([]) else '!all' }}"
  gather_facts: false
  become: true
  tasks:
    - name: Leave the other hosts alone
      ansible.builtin.meta: end_host
      when: "'balancer' not in group_names"

    - name: Follow the hosts
      ansible.builtin.include_role:
        name: hearth.sglang.balancer
        rolespec_validate: false # its task checks the variables
