---
- name: Commit the generation to go back to
  hearth.sglang.change:
    operation: rollback
    undo_run: "{{ _promote_undo_run | default(false) }}"
  register: _promote_rollback

- name: Follow the way back
  ansible.builtin.include_tasks: step.yml
  loop: "{{ _promote_rollback.steps }}"
  loop_control:
    loop_var: _promote_step
    label: "{{ _promote_step.title }}"

- name: Run the full gates on what is back
  hearth.sglang.change:
    operation: prove_rollback
    services: "{{ _promote_rollback.restored }}"
  when: promote_rollback_gates | bool and _promote_rollback.restored is truthy
