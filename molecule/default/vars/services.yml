---
promote_report_dir: "{{ lookup('ansible.builtin.env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/evidence"
sglang_services:
  - name: chat
    model: test/small
    served_name: v1
    engine: {version: 0.0.1, packages: [triton]}
    gpus: [0]
    aliases: [llm.primary]
    args:
      context-length: 16384
      tool-call-parser: hermes
      weight-version: "a b  'c' \"d\" 100% %n $HOME ${HOME} $$ \\n ; # é"
      default-chat-template-kwargs: {enable_thinking: false, note: "50% of $5"}
    env:
      AWKWARD: "a \"b\" 'c' $HOME `id` %n \\ end"
    gates:
      speed: {skip: The double's speed on a shared machine is noise.}
