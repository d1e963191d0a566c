"""How many parameters each part of a model has, as far as its config.json tells."""

from __future__ import annotations

from .model import Model


def embedding(model: Model) -> int:
    return model.size("vocab_size") * model.hidden


def moe_layers(model: Model) -> int:
    if not model.experts:
        return 0
    if count := model.kinds.count("moe") or model.listed("mlp_layer_types").count("sparse"):
        return count
    if isinstance(numbers := model.text.get("moe_layers_enum"), str):
        return len(numbers.split(","))
    dense = model.size("first_k_dense_replace") + len(model.listed("mlp_only_layers"))
    dense = dense or model.listed("moe_layer_freq").count(0)
    return max(0, model.depth - dense) // (model.size("decoder_sparse_step", "interleave_moe_layer_step") or 1)


def _matrices(model: Model) -> int:
    return 2 if model.family == "NemotronH" else 3  # its MLPs have no gate


def layer_experts(model: Model) -> int:
    """All routed experts of one layer."""
    return model.experts * _matrices(model) * (model.size("moe_latent_size") or model.hidden) * model.expert_width


def experts(model: Model) -> int:
    return moe_layers(model) * layer_experts(model)


def _latent_projections(model: Model) -> int:
    """MLA's projections down to its latents, in one layer."""
    return model.hidden * (model.size("q_lora_rank") + model.latent + model.size("qk_rope_head_dim"))


def latent_expansion(model: Model) -> int:
    return model.latent * model.heads * (model.size("qk_nope_head_dim") + model.size("v_head_dim"))


def _attention(model: Model) -> int:
    hidden, heads = model.hidden, model.heads
    if model.latent:
        query = (model.size("q_lora_rank") or hidden) * (
            model.size("qk_nope_head_dim") + model.size("qk_rope_head_dim")
        )
        return (
            _latent_projections(model) + latent_expansion(model) + heads * (query + model.size("v_head_dim") * hidden)
        )
    gates = 3 if model.text.get("attn_output_gate") else 2
    return hidden * model.head_dim * (gates * heads + 2 * model.full_heads.number)


def _dense_mlp(model: Model) -> int:
    return _matrices(model) * model.hidden * model.size("intermediate_size")


def shared(model: Model) -> int:
    """What every token passes through: attention, dense and shared MLPs, routers and the output head."""
    layers, sparse = model.layers, moe_layers(model)
    keys = model.size("linear_num_key_heads") * model.size("linear_key_head_dim")
    width = model.size("linear_value_head_dim", "mamba_head_dim", "mamba_d_head")
    values = model.state_heads * (width or model.size("head_dim", under="linear_attn_config"))
    always = model.size("shared_expert_intermediate_size", "moe_shared_expert_intermediate_size")
    always = always or model.size("n_shared_experts") * model.expert_width
    dense = model.kinds.count("mlp") if model.family == "NemotronH" else model.depth - sparse
    return (
        (layers.full + layers.sliding) * _attention(model)
        + layers.stateful * model.hidden * (2 * keys + 3 * values)
        + sparse * model.hidden * (_matrices(model) * always + model.experts)
        + dense * _dense_mlp(model)
        + embedding(model)
    )


def on_every_rank(model: Model) -> int:
    """What tensor parallelism does not divide: routers, MLA's projections down, and the sparse attention's indexer."""
    count = moe_layers(model) * model.hidden * model.experts
    if model.latent:
        count += model.layers.full * _latent_projections(model)
    if model.indexer:
        heads = model.size("index_n_heads")
        indexer = model.size("q_lora_rank") * heads * model.indexer + model.hidden * (model.indexer + heads)
        count += model.indexed_layers * indexer
    return count


def mtp(model: Model) -> int:
    """The layers for multi-token prediction, which only speculation loads."""
    return model.mtp_layers * (_attention(model) + (layer_experts(model) or _dense_mlp(model)) + 2 * model.hidden**2)
