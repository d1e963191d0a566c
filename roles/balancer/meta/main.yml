---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Run one address in front of several hosts
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
