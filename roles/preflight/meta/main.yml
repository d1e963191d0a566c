---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Read a host, show the plan, and report every problem before anything changes
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
