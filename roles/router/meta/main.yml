---
# Written by `make docs` from meta/argument_specs.yml. Edit that, not this file.
galaxy_info:
  description: Run the router in front of a host's engines
  author: The hearth.sglang maintainers
  license: Apache-2.0
  standalone: false
