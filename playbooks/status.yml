---
# Shows what each host serves, its history and its drift.
- name: Show what each host serves
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Read generations, routes, GPUs, evidence and drift
      hearth.sglang.host:
        operation: status
      register: _hearth_status

    - name: Publish the status
      ansible.builtin.set_stats:
        data:
          hearth_status: "{{ _hearth_status.status }}"
        per_host: true
        aggregate: false

    - name: Publish it for the whole run too, since ansible-runner keeps nothing else
      ansible.builtin.set_stats:
        data:
          hearth_status: "{{ {inventory_hostname: _hearth_status.status} }}"
