---
argument_specs:
  main:
    short_description: Start, prove, route and commit what the inventory asks for, or roll back
    description:
      - If a step fails, it puts back what served before and fails the host.
      - "With several hosts, set C(strategy: host_pinned), or a host that is kept waiting abandons its change."
    options:
      promote_approval:
        description: Whether a person must approve a new generation after its gates, at a prompt or by a later run.
        type: str
        choices: [none, prompt, later]
        default: none
      promote_approval_expiry:
        description: Seconds after which a change that was not approved is taken back.
        type: int
        default: 3600
      promote_approve:
        description: The id of the waiting change that you approve. Pass it with C(-e).
        type: str
        default: ""
      promote_reason:
        description: Why you make this change. The generation records it, and C(status.yml) shows it. Pass it with C(-e).
        type: str
        default: ""
      promote_accept_slower:
        description: The reason why this run's services may be slower than before. Later changes are held to their new speed. Pass it with C(-e).
        type: str
        default: ""
      promote_accept_shift:
        description: >-
          The reason why this run may move a model's numbers, its chat template or an embedding space. A reason accepts
          one shift, and later changes are held to the new numbers. Pass it with C(-e).
        type: str
        default: ""
      promote_reinstall:
        description: Allow installing a release again after you have rolled it back.
        type: bool
        default: false
      promote_allow_empty:
        description: >-
          Allow an empty C(sglang_services) to stop and remove every service on a host. It needs no C(allow_downtime).
        type: bool
        default: false
      promote_require_way_back:
        description: >-
          Refuse a change if it could not be rolled back, because the current build or checkpoint is damaged.
        type: bool
        default: true
      promote_canary:
        description: How many hosts change first, before any other. 0 starts with a full batch.
        type: int
        default: 1
      promote_batch_size:
        description: How many hosts change at once after the canary, as a number or a share of the run's hosts.
        type: raw
        default: 25%
      promote_skip_dead_cards:
        description: >-
          Leave a host out of the run if a card of its services is dead, and change the others. Its router's keys are
          still updated. Otherwise such a host keeps every host from changing.
        type: bool
        default: false
      promote_undo_on_failure:
        description: When one host fails a rollout, also roll back the hosts that had already finished.
        type: bool
        default: false
      promote_rollback_to: &rollback_to
        description: >-
          The generation to go back to, in place of the previous one: its number, or the id of the change that made it.
          0 serves nothing.
        type: str
      promote_rollback_service: &rollback_service
        description: Roll back only this service.
        type: str
        default: ""
      promote_rollback_change: &rollback_change
        description: >-
          The id of the change to roll back, in place of the newest. A host that is not serving that change stays as it
          is.
        type: str
        default: ""
      promote_rollback_gates: &rollback_gates
        description: >-
          Once a rollback has restored service, run the full gates. If one other than C(speed) fails, so does the run.
        type: bool
        default: true
      promote_keep_generations: &keep_generations
        description: How many generations pruning keeps ready to start, including the committed one.
        type: int
        default: 2
      promote_prune_fetched: &prune_fetched
        description: Let prune also remove the checkpoints that the role C(checkpoint) fetched and no kept generation uses.
        type: bool
        default: false
      promote_report_dir:
        description: The controller's folder for reports. A relative path starts where the playbook was run.
        type: str
        default: evidence
  rollback:
    short_description: Return to an earlier generation
    options:
      promote_rollback_to: *rollback_to
      promote_rollback_service: *rollback_service
      promote_rollback_change: *rollback_change
      promote_rollback_gates: *rollback_gates
  prune:
    short_description: Remove what no kept generation needs
    options:
      promote_keep_generations: *keep_generations
      promote_prune_fetched: *prune_fetched
