---
- name: Look at the rest of the fleet
  ansible.builtin.include_tasks: {file: outside.yml, apply: {tags: [always]}}
  when:
    - preflight_result.work.change and groups.gpu | default([]) is not subset(ansible_play_hosts_all)
    - _prepare_resumed is undefined
  tags: [always]

- name: Plan again with what the hosts agreed on
  ansible.builtin.include_role: {name: hearth.sglang.preflight, rolespec_validate: false, apply: {tags: [always]}}
  when: inventory_hostname in _hearth_agreed.again | default([]) and _prepare_resumed is undefined
  tags: [always]

- name: Do what the plan needs before the change
  when: not ansible_check_mode
  block:
    - name: Set up the host
      ansible.builtin.import_role: {name: hearth.sglang.sglang_service, tasks_from: guard, rolespec_validate: false}
      when: preflight_result.work.host and ansible_run_tags | list != ["preflight"]
      tags: [always] # every later stage needs it

    # Before the driver, whose wait for a reboot must not keep a revoked key alive.
    - name: Install the router
      ansible.builtin.import_role: {name: hearth.sglang.router, rolespec_validate: false}
      when: preflight_result.work.router
      tags: [router]

    - name: Read where the router listens now
      hearth.sglang.host: {operation: note_update, what: the router}
      when: preflight_result.work.router
      tags: [router]

    - name: Bring up the NVIDIA driver
      ansible.builtin.include_tasks: {file: driver.yml, apply: {tags: [driver]}}
      when: preflight_result.work.driver
      tags: [driver]

    - name: Start the downloads
      ansible.builtin.import_role: {name: hearth.sglang.checkpoint, tasks_from: start, rolespec_validate: false}
      when: preflight_result.work.jobs
      tags: [checkpoint]

    - name: Install CUDA
      ansible.builtin.include_role: {name: hearth.sglang.cuda, apply: {tags: [cuda]}}
      when: preflight_result.work.cuda
      tags: [cuda]

    - name: Note that for the summary
      hearth.sglang.host: {operation: note_update, what: CUDA}
      when: preflight_result.work.cuda
      tags: [cuda]

    - name: Add NVIDIA's repository for the container toolkit
      ansible.builtin.include_role: {name: hearth.sglang.nvidia_driver, tasks_from: repository, apply: {tags: [build]}}
      vars: {nvidia_driver_container_toolkit: true}
      when: preflight_result.work.repository
      tags: [build]

    - name: Start the builds
      ansible.builtin.import_role: {name: hearth.sglang.sglang_build, tasks_from: start, rolespec_validate: false}
      vars: {_sglang_build_leaders: "{{ _hearth_agreed.leaders | default(false) }}"}
      when: preflight_result.work.jobs
      tags: [build]

    - name: Wait for the builds
      ansible.builtin.import_role: {name: hearth.sglang.sglang_build, tasks_from: wait, rolespec_validate: false}
      when: preflight_result.work.jobs
      tags: [build]

    - name: Check the new releases
      ansible.builtin.import_role: {name: hearth.sglang.sglang_service, tasks_from: check, rolespec_validate: false}
      when: preflight_result.work.checks
      tags: [promote]

    - name: Rehearse
      ansible.builtin.import_role: {name: hearth.sglang.sglang_service, tasks_from: rehearse, rolespec_validate: false}
      when: preflight_result.work.jobs
      tags: [checkpoint]

    - name: Wait for the downloads
      ansible.builtin.import_role: {name: hearth.sglang.checkpoint, tasks_from: wait, rolespec_validate: false}
      when: preflight_result.work.jobs
      tags: [checkpoint]

- name: Lay down the units
  ansible.builtin.import_role: {name: hearth.sglang.sglang_service, tasks_from: units, rolespec_validate: false}
  when: preflight_result.work.change
  tags: [promote]
