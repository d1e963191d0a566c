---
# Shows what each host serves, its history and its drift, and writes `status.json`.
- name: Show what each host serves
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Read generations, routes, GPUs, evidence and drift
      hearth.sglang.status:
        operation: read_status
      register: _hearth_read

    - name: Show the fleet, and write status.json # noqa: run-once[task]
      hearth.sglang.status:
        operation: show
      run_once: true
      register: _hearth_fleet

    - name: Publish the status
      ansible.builtin.set_stats:
        data:
          hearth_status: "{{ _hearth_fleet.statuses[inventory_hostname] }}"
        per_host: true
        aggregate: false
      when: inventory_hostname in _hearth_fleet.statuses

    - name: Publish it for the whole run too, since ansible-runner keeps nothing else # noqa: run-once[task]
      ansible.builtin.set_stats:
        data:
          hearth_status: "{{ _hearth_fleet.statuses }}"
      run_once: true

    - name: Fail where a host could not be read, or has drift that is not allowed
      hearth.sglang.status:
        operation: verdict
        drift: "{{ _hearth_fleet.statuses[inventory_hostname].drift | default([]) }}"
