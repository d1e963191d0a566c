---
# Written by `make docs` from the argument specs. Edit those, not this file.
preflight_driver_done: false
preflight_ignore: []
