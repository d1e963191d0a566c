---
- name: Report
  hosts: gpu
  gather_facts: false
  tasks:
    - name: Sum up # noqa: run-once[task]
      hearth.sglang.rollout:
        operation: summary
      run_once: true
      register: _hearth_report

    - name: End here if all went well, since skipping a task costs a process for each host
      ansible.builtin.meta: end_play
      when: not _hearth_report.failing

    - name: Fail, and leave the last word to the summary
      block:
        - name: Fail where the change did not go through
          hearth.sglang.rollout:
            operation: verdict
            outcome: "{{ _hearth_report.summary.hosts[inventory_hostname].outcome }}"
            message: "{{ _hearth_report.summary.hosts[inventory_hostname].message }}"
          when: inventory_hostname in _hearth_report.failing
      always:
        - name: End with the summary # noqa: run-once[task]
          hearth.sglang.rollout:
            operation: close
          run_once: true
