// The parts that activations and their slopes are made of.
#pragma once

#include "functions.cuh"

__device__ inline float logistic_slope(float x) { return logistic(x) * logistic(-x); }
__device__ inline float tanh_slope(float x) { return 4 * logistic_slope(2 * x); }
__device__ inline float softplus(float x) { return larger(x, 0) + log1pf(exponential(-fabsf(x))); }
__device__ inline float normal_density(float x) { return 0.398942280f * exponential(-0.5f * x * x); }

// The tanh form of gelu is x * logistic(gelu_argument(x)). Beyond 20 the logistic is flat, and the cube may overflow.
__device__ inline float gelu_argument(float x) { return 1.59576912f * (x + 0.044715f * x * x * x); }
__device__ inline float gelu_tanh_slope(float x) {
  x = clamped(x, -20, 20);
  const float argument = gelu_argument(x), argument_slope = 1.59576912f * (1 + 3 * 0.044715f * x * x);
  return logistic(argument) + x * logistic_slope(argument) * argument_slope;
}

__device__ inline float swish_slope(float x) {
  x = clamped(x, -200, 200);
  return logistic(x) + x * logistic_slope(x);
}

__device__ inline float mish_slope(float x) {
  return hyperbolic_tangent(softplus(x)) + x * tanh_slope(softplus(x)) * logistic(x);
}
