---
- name: Set up the host
  ansible.builtin.import_role: {name: hearth.sglang.sglang_service, tasks_from: guard, rolespec_validate: false}
  when: _compare_checked.work.host

- name: Install CUDA
  ansible.builtin.include_role: {name: hearth.sglang.cuda}
  when: _compare_checked.work.cuda

- name: Add NVIDIA's repository for the container toolkit
  ansible.builtin.include_role: {name: hearth.sglang.nvidia_driver, tasks_from: repository}
  vars: {nvidia_driver_container_toolkit: true}
  when: _compare_checked.work.repository

- name: Download and build what the variants need, and check them
  hearth.sglang.compare:
    operation: prepare
  when: _compare_checked.work.jobs or _compare_checked.work.checks

- name: Try each variant, and report however that ends
  block:
    - name: Try each variant, and return however that ends
      block:
        - name: Check the variants and the way back, and take the lease
          hearth.sglang.compare:
            operation: open
          register: _promote_reply

        - name: Follow the plan
          ansible.builtin.import_role: {name: hearth.sglang.promote, tasks_from: steps}
      always:
        - name: Return to the committed generation
          ansible.builtin.import_role: {name: hearth.sglang.promote, tasks_from: restore}
  always:
    - name: Write the table and the page
      hearth.sglang.compare:
        operation: report
      register: _compare_reported

    - name: Publish the winner
      ansible.builtin.set_stats:
        data:
          hearth_compare: "{{ _compare_reported.comparison }}"
        aggregate: false
      when: _compare_reported.comparison is defined
