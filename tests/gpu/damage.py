"""Copy a model and make it worse: python damage.py four-bits|dead-experts SOURCE TARGET

It runs on the GPU host, under the build's Python, which has torch.
"""

import shutil
import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

GROUP = 32


def four_bits(name, weight):
    """Each layer's matrices, rounded to the nearest of 15 steps, with a scale for each group."""
    if ".layers." not in name or weight.dim() < 2 or "router" in name:
        return weight
    groups = weight.float().reshape(-1, GROUP)
    scale = groups.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 7
    return ((groups / scale).round() * scale).reshape(weight.shape).to(weight.dtype)


def dead_experts(name, weight):
    """Half of the experts of one of Granite's layers give nothing."""
    if name.endswith("layers.12.block_sparse_moe.output_linear.weight"):
        weight = weight.clone()
        weight[: len(weight) // 2] = 0
    return weight


damage = {"four-bits": four_bits, "dead-experts": dead_experts}[sys.argv[1]]
source, target = map(Path, sys.argv[2:])
shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.safetensors", ".*"))
changed = 0
for shard in source.glob("*.safetensors"):
    before = load_file(shard)
    after = {name: damage(name, weight) for name, weight in before.items()}
    changed += sum(after[name] is not before[name] for name in before)
    save_file(after, target / shard.name, {"format": "pt"})
    (target / shard.name).chmod(0o644)
assert changed, "This model has no such tensor."
