---
# Measures variants of a service, and names the fastest that answers rightly.
- name: Compare variants of a service, routing nothing and committing nothing
  hosts: "{{ lookup('hearth.sglang.matched', 'gpu') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Name this comparison, and choose its host # noqa: run-once[task]
      hearth.sglang.compare:
        operation: choose_host
      run_once: true
      register: _compare_chosen

    - name: Leave the other hosts alone
      ansible.builtin.meta: end_host
      when: inventory_hostname != _compare_chosen.host

    - name: Compare
      block:
        - name: Check every variant, and plan
          hearth.sglang.compare:
            operation: check
          register: _compare_checked

        - name: Try the variants
          ansible.builtin.include_tasks: parts/compare.yml
          when: not ansible_check_mode
      rescue:
        - name: Leave the failure to the report
          ansible.builtin.import_tasks: parts/leave.yml

- name: Report
  ansible.builtin.import_playbook: parts/report.yml
