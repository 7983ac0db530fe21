"""The ops that PyTorch knows by another name. `sum` and `mul` are missing, since they name other ops here."""

OPS_BY_PYTORCH_NAME = {
    "add": "elementwise_add",
    "sub": "elementwise_sub",
    "multiply": "elementwise_mul",
    "div": "elementwise_div",
    "maximum": "elementwise_max",
    "minimum": "elementwise_min",
    "cat": "concat",
    "mean": "reduce_mean",
    "amax": "reduce_max",
    "silu": "swish",
    "hardswish": "hard_swish",
    "linear": "fc",
    "conv_transpose2d": "conv2d_transpose",
    "max_pool2d": "pool2d",
    "avg_pool2d": "pool2d",
    "embedding": "lookup_table_v2",
    "scaled_dot_product_attention": "attention",
}
