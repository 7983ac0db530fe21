// An activation of x, times another tensor. Views let the two be halves of one row.
#include "curves.cuh"
#include "threads.cuh"

#define GATED(name, value, slope)                                                                   \
  KERNEL name(View gate, View up, Tensor out, i64 count) {                                          \
    for_each(count, [&](i64 i) {                                                                    \
      const float x = gate[i];                                                                      \
      out.store(i, (value) * up[i]);                                                                \
    });                                                                                             \
  }                                                                                                 \
  KERNEL name##_backward(View gate, View up, Tensor upstream, View dgate, View dup, i64 count) {    \
    for_each(count, [&](i64 i) {                                                                    \
      const float x = gate[i], g = upstream[i];                                                     \
      if (dgate.tensor) dgate.store(i, g * up[i] * (slope));                                        \
      if (dup.tensor) dup.store(i, g * (value));                                                    \
    });                                                                                             \
  }

GATED(gated_swish, x * logistic(x), swish_slope(x))
GATED(gated_gelu, x * normal_cdf(x), normal_cdf(x) + x * normal_density(x))
GATED(gated_gelu_tanh, x * logistic(gelu_argument(x)), gelu_tanh_slope(x))
