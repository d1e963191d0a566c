---
# Makes each host serve what the inventory asks for, and proves it.
- name: Prepare every host, leaving what serves untouched
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu', or_else='balancer') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Name this change # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: open
        balancers: "{{ groups.balancer | default([]) }}"
        approve: "{{ promote_approve | default('') }}"
      run_once: true
      tags: [always]

    - name: Prepare
      block:
        - name: Check before changing
          ansible.builtin.import_role:
            name: hearth.sglang.preflight
            rolespec_validate: false # the survey checks every role's variables
          tags: [always, preflight]

        - name: Agree on commits across the hosts # noqa: run-once[task]
          hearth.sglang.rollout:
            operation: agree
          run_once: true
          register: _hearth_agreed
          tags: [always]

        - name: End here if no host has work, since skipping a task costs a process for each host
          ansible.builtin.meta: end_play
          when: _hearth_agreed.scheduled | default(false)
          tags: [always]

        - name: Install, download and build
          ansible.builtin.include_tasks: parts/prepare.yml
          when: preflight_result.work.values() is any or inventory_hostname in _hearth_agreed.again | default([])
          tags: [always]
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml
          tags: [always]

        - name: Put the router's keys in force all the same
          hearth.sglang.host:
            operation: set_keys
          tags: [router]

    - name: Put the hosts in order # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: schedule
      run_once: true
      tags: [always]

- name: Change the driver of hosts that serve
  hosts: "{{ lookup('hearth.sglang.batches', 'maintenance').hosts }}"
  serial: "{{ lookup('hearth.sglang.batches', 'maintenance').sizes }}"
  gather_facts: false
  become: true
  tasks:
    - name: Take this batch through its maintenance
      ansible.builtin.include_tasks: parts/maintenance/driver.yml
      tags: [always]

- name: Promote
  hosts: "{{ lookup('hearth.sglang.batches', 'promote').hosts }}"
  serial: "{{ lookup('hearth.sglang.batches', 'promote').sizes }}"
  strategy: ansible.builtin.host_pinned # each host keeps its own pace, and so its lease
  gather_facts: false
  become: true
  tags: [promote]
  tasks:
    - name: Change the host
      block:
        - name: Promote, or restore what was committed
          ansible.builtin.import_role: {name: hearth.sglang.promote, rolespec_validate: false}
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

- name: Take finished hosts back, if a failed rollout asks for it
  ansible.builtin.import_playbook: parts/rollback.yml
  vars: {_promote_undo_run: true}
  tags: [promote]

- name: Have the balancer follow the hosts, if there is one
  ansible.builtin.import_playbook: parts/balancer.yml
  tags: [balancer, router]

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
  tags: [always]
