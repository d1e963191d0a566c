---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Start, prove, route and commit what the inventory asks for, or roll back
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
