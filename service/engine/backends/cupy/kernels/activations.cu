#include "curves.cuh"
#include "threads.cuh"

// `gradient` is for an upstream gradient g. Most activations use neither alpha nor beta.
#define ACTIVATION(name, value, gradient)                                                                  \
  KERNEL name(Tensor input, float alpha, float beta, Tensor out, i64 count) {                              \
    for_each(count, [&](i64 i) {                                                                           \
      const float x = input[i];                                                                            \
      out.store(i, value);                                                                                 \
    });                                                                                                    \
  }                                                                                                        \
  KERNEL name##_backward(Tensor input, Tensor upstream, float alpha, float beta, Tensor dx, i64 count) {   \
    for_each(count, [&](i64 i) {                                                                           \
      const float x = input[i], g = upstream[i];                                                           \
      dx.store(i, gradient);                                                                               \
    });                                                                                                    \
  }

// The names have a prefix because exp, tanh, sqrt and abs are taken.
ACTIVATION(apply_relu, larger(x, 0), x > 0 ? g : 0)
ACTIVATION(apply_relu6, clamped(x, 0, 6), x > 0 && x < 6 ? g : 0)
ACTIVATION(apply_clip, clamped(x, alpha, beta), x > alpha && x < beta ? g : 0)
ACTIVATION(apply_leaky_relu, x > 0 ? x : alpha * x, x > 0 ? g : alpha * g)
ACTIVATION(apply_elu, x > 0 ? x : alpha * expm1f(x), x > 0 ? g : g * alpha * exponential(x))
ACTIVATION(apply_abs, fabsf(x), x > 0 ? g : x < 0 ? -g : 0)
ACTIVATION(apply_sqrt, sqrtf(x), g / (2 * sqrtf(x)))
ACTIVATION(apply_exp, exponential(x), g * exponential(x))
ACTIVATION(apply_sigmoid, logistic(x), g * logistic_slope(x))
ACTIVATION(apply_tanh, hyperbolic_tangent(x), g * tanh_slope(x))
ACTIVATION(apply_swish, x * logistic(alpha * x), g * swish_slope(alpha * x))
ACTIVATION(apply_hard_swish, x * (clamped(x + 3, 0, 6) / 6), x <= -3 ? 0 : x >= 3 ? g : g * (x / 3 + 0.5f))
ACTIVATION(apply_mish, x * hyperbolic_tangent(softplus(x)), g * mish_slope(x))
ACTIVATION(apply_gelu, x * normal_cdf(x), g * (normal_cdf(x) + x * normal_density(x)))
ACTIVATION(apply_gelu_tanh, x * logistic(gelu_argument(x)), g * gelu_tanh_slope(x))
