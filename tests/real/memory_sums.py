"""Run by SGLang 0.5.23's Python: its own sums for cards that are not here, with no weights loaded.

Reads {case: [config, card in MiB, argv, room in bytes]} and prints the answers as its last line.
Only the steps that decide memory are run, since the others would look for the card.
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
from sglang.srt import runtime_context
from sglang.srt.arg_groups import cuda_graph_hook, memory_hook, overrides, pipeline
from sglang.srt.configs.hybrid_arch import mambaish_config
from sglang.srt.mem_cache.kv_cache_configurator import KVCacheConfigurator
from sglang.srt.model_executor import cuda_graph_config, pool_configurator
from sglang.srt.model_executor.model_runner_components import spec_aux_hidden_state
from sglang.srt.server_args import ServerArgs
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
from sglang.srt.utils.hf_transformers_utils import get_context_length

os.environ["SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"] = "1"
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)


def resolve(args):
    args._raw_input, args._resolved_overrides = {}, []
    cuda_graph_hook.handle_cuda_graph_config(args)
    memory_hook.handle_gpu_memory_settings(args)
    overrides.run_post_process_pass(args, overrides._mamba_radix_cache_resolution)
    if args.speculative_algorithm and not args.max_running_requests:
        overrides.declare_resolution(args, "speculation", max_running_requests=48)


def draft_layers(args, model):
    found = spec_aux_hidden_state.SpecAuxHiddenStateConfig()
    if args.speculative_algorithm == "EAGLE3":  # the cases give it a draft of one layer, which is not here
        found.eagle_draft_num_layers = 1
    else:
        algorithm = SpeculativeAlgorithm.from_string(args.speculative_algorithm)
        spec_aux_hidden_state._resolve_eagle_aux_hidden_state(
            config=found, server_args=args, model_config=model, spec_algorithm=algorithm, is_draft_worker=False
        )
    return found


def answer(config, card, argv, room):
    memory_hook.get_device_memory_capacity = lambda device: card
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        words = ["--model-path", folder, "--device", "cuda", "--page-size", "1", *argv]
        args = ServerArgs.from_cli_args(parser.parse_args(words))
        runtime_context.reset_context()
        runtime_context.publish(args, role="scheduler")
        model = overrides.model_config_of(args)
        draft = draft_layers(args, model)
    os.environ.pop("SGLANG_MAMBA_SSM_DTYPE", None)
    os.environ.update({"SGLANG_MAMBA_SSM_DTYPE": args.mamba_ssm_dtype} if args.mamba_ssm_dtype else {})
    schedule, hybrid = runtime_context.get_schedule(), mambaish_config(model)
    depth = model.num_attention_layers // args.pp_size
    kvc = SimpleNamespace(
        server_args=args,
        model_config=model,
        mambaish_config=hybrid,
        use_mla_backend=overrides.use_mla_backend(args),
        is_hybrid_swa=model.is_hybrid_swa,
        is_draft_worker=False,
        kv_cache_dtype=torch.float8_e4m3fn if args.kv_cache_dtype == "fp8_e4m3" else torch.bfloat16,
        kv_cache_dtype_str=args.kv_cache_dtype,
        page_size=1,
        pp_size=args.pp_size,
        attn_dp_size=args.attn_dp_size,
        sliding_window_size=model.sliding_window_size,
        spec_algorithm=SpeculativeAlgorithm.from_string(args.speculative_algorithm),
        spec_aux_config=draft,
        layer_info=SimpleNamespace(
            start_layer=0,
            end_layer=depth,
            num_effective_layers=depth,
            full_attention_layer_ids=model.full_attention_layer_ids,
            swa_attention_layer_ids=model.swa_attention_layer_ids,
        ),
        fused_entry_bytes=lambda pool: None,
        extra_mamba_cache_bytes_per_req=0,
    )
    found = {"fraction": round(schedule.mem_fraction_static, 4)}
    if hybrid:
        kvc._calculate_mamba_ratio = partial(KVCacheConfigurator._calculate_mamba_ratio, kvc)
        room = int(KVCacheConfigurator._handle_max_mamba_cache(kvc, room / 2**30) * 2**30)
        found.update(slot=hybrid.mamba2_cache_params.mamba_cache_per_req, slots=schedule.max_mamba_cache_size)
    pools = pool_configurator.create_memory_pool_configurator(kvc).calculate_pool_sizes(room, 1)
    return {**found, "context": get_context_length(model.hf_text_config), "tokens": pools.max_total_num_tokens}


pipeline.run_resolution_pipeline = resolve
cuda_graph_config.default_prefill_backend = lambda: cuda_graph_config.Backend.BREAKABLE  # as on CUDA
pool_configurator.compute_page_shard_scratch_bytes = lambda kvc, include_mtp: 0
print(json.dumps({case: answer(*question) for case, question in json.load(sys.stdin).items()}))
