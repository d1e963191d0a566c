"""What the double logs in SGLang's name. A test finds each in the wheel of the version that the double claims to be."""

VERSION = "0.5.23"

SETTINGS = "server_args={}"
CONNECTING = "Init parallel begin."
LOADING = "Load weight begin. avail mem={} GB"
SHARDS = "Loading safetensors checkpoint shards"  # the title of a progress bar
LOADED = "Load weight end. "
HOST_POOL = "Allocating {} hierarchical KV host pool: {} tokens, {} GB host memory."
STATE_POOL = "Allocating {} GB host memory for hierarchical Mamba cache ({} state slots, layout={})."
NO_ROOM = "Not enough memory. Please try to increase --mem-fraction-static."
READY = "The server is fired up and ready to roll!"
DRAINING = "Gracefully exiting... Remaining number of requests {}."
CRASH = "Scheduler hit an exception: {}"
NOT_IDLE = "release_memory_occupation should be called only when server is idle."
