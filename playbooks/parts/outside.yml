---
- name: Read the pins and the last change of the hosts that --limit leaves out # noqa: run-once[task]
  hearth.sglang.host:
    operation: glance
    at: "{{ item }}"
  delegate_to: "{{ item }}"
  loop: "{{ groups.gpu | reject('in', ansible_play_hosts_all) }}"
  vars: {ansible_timeout: 5}
  run_once: true

- name: Agree on commits with them # noqa: run-once[task]
  hearth.sglang.rollout:
    operation: agree
  run_once: true
  register: _hearth_agreed
