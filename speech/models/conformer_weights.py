"""The weights of Hugging Face's conformer blocks, as ours take them."""

from torch import Tensor

_BATCH_NORM_EPSILON = 1e-5

# Applied in order to a checkpoint's names.
BLOCK_RENAMES = {
    r"^encoder\.layers": "encoder.blocks",
    r"norm_(feed_forward\d)": r"\1.norm",
    r"linear1": "expand",
    r"linear2": "contract",
    r"norm_self_att": "attention_norm",
    r"self_attn": "attention",
    r"\.q_proj": ".query",
    r"\.k_proj": ".key",
    r"\.v_proj": ".value",
    r"\.o_proj": ".output",
    r"\.conv\.norm": ".convolution.batch_norm",
    r"norm_conv": "convolution.norm",
    r"conv\.pointwise_(conv|lin)1": "convolution.expand",
    r"conv\.depthwise_conv": "convolution.depthwise",
    r"conv\.pointwise_(conv|lin)2": "convolution.output",
    r"norm_out": "norm",
}


def fold_batch_norm(weights: dict[str, Tensor], module: str) -> None:
    """Move it into the depthwise layer. If parts are missing, loading will name the fault."""
    names = [f"batch_norm.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
    names = [f"{module}.{name}" for name in (*names, "depthwise.weight")]
    if not all(name in weights for name in names):
        return
    gain, shift, mean, variance, kernel = (weights.pop(name).float() for name in names)
    weights.pop(f"{module}.batch_norm.num_batches_tracked", None)
    bias = weights.get(f"{module}.depthwise.bias", 0)
    gain = gain * (variance + _BATCH_NORM_EPSILON).rsqrt()
    weights[f"{module}.depthwise.weight"] = kernel * gain[:, None, None]
    weights[f"{module}.depthwise.bias"] = (bias - mean) * gain + shift
