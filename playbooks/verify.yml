---
# Runs the gates on what is live. With `acceptance_url` it judges that server from the controller, and needs no inventory.
- name: Run the gates on what is live
  hosts: "{{ lookup('hearth.sglang.matched', 'localhost' if acceptance_url | default('') else 'gpu') }}"
  gather_facts: false
  become: "{{ not acceptance_url | default('') }}"
  vars:
    _acceptance_reason_later: true
    _hearth_verified:
      passed: "{{ acceptance_result.passed | default(false) }}"
      evidence: "{{ acceptance_result.evidence | default(none) }}"
  tasks:
    - name: Verify, and publish the result either way
      block:
        - name: Verify
          ansible.builtin.import_role: {name: hearth.sglang.acceptance, rolespec_validate: false}
      always:
        - name: Publish the result
          ansible.builtin.set_stats:
            data:
              hearth_verify: "{{ _hearth_verified }}"
            per_host: true
            aggregate: false

        - name: Publish it for the whole run too, since ansible-runner keeps nothing else
          ansible.builtin.set_stats:
            data:
              hearth_verify: "{{ {inventory_hostname: _hearth_verified} }}"

        - name: Say what failed
          hearth.sglang.rollout:
            operation: unproven
          when: acceptance_result.passed | default(true) is false
