---
argument_specs:
  main:
    short_description: Read a host, show the plan, and report every problem before anything changes
    description:
      - Changes nothing. It registers C(preflight_result), whose C(findings) each have a C(level), C(code) and C(message).
    options:
      preflight_driver_done:
        description: Treat a missing or old driver as an error. site.yml sets this after the driver's role has run.
        type: bool
        default: false
      preflight_ignore:
        description: >-
          Codes of refusals to turn into warnings, such as C(gpu-held). Each refusal that allows it names its code.
        type: list
        elements: str
        choices:
          - gpu-held
          - gpu-stuck
          - gpu-capability
          - gpu-quantization
          - gpu-memory
          - gpu-unusable
          - driver-too-old
          - memory
          - shared-memory
          - disk
          - distribution
          - cuda-repository
          - driver-dkms
          - lock
          - podman-old
          - python
          - selinux
          - unit-name
          - engine-checks
        default: []
