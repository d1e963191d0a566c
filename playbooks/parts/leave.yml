---
# Ansible ends a playbook when a play's last host fails. So a failure is rescued, and the report fails the host.
- name: Record why this host goes no further
  hearth.sglang.rollout:
    operation: leave
    outcome: failed
    message: "{{ ansible_failed_result.msg | default('Its error is above.') }}"

- name: Fetch the full report of the failure
  hearth.sglang.host:
    operation: fetch_failure
