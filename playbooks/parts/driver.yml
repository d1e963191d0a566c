---
- name: Wait for a turn, if callers would notice
  ansible.builtin.include_tasks: maintenance/defer_driver.yml
  when: preflight_result.work.maintenance

- name: Bring it up now otherwise
  when: preflight_result.work.driver
  block:
    - name: Install the driver
      ansible.builtin.include_role: {name: hearth.sglang.nvidia_driver}

    - name: Stop here until the host has been rebooted
      when: nvidia_driver_result.state == "reboot_pending"
      block:
        - name: Record that a reboot is pending
          hearth.sglang.rollout:
            operation: leave
            outcome: reboot pending
            message: "{{ nvidia_driver_result.message }}"

        - name: Leave this host out of the rest
          ansible.builtin.meta: end_host

    - name: Check the GPUs with the driver in place
      ansible.builtin.include_role: {name: hearth.sglang.preflight, rolespec_validate: false}
      vars: {preflight_driver_done: true}
