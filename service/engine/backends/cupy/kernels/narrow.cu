// Floats of 8 bits or fewer, one to a byte, and the scales of their blocks.
#include <cuda_fp8.h>

#include "threads.cuh"

// A tensor with the description of its format, which matters only if that is narrow.
struct Narrow {
  Tensor tensor;
  i64 code_bits, fraction_bits, bias, largest_code, nan_pattern;  // nan_pattern is -1 where there is no NaN

  __device__ bool has_negative_zero() const { return nan_pattern != 1ll << code_bits; }
  __device__ double largest() const { return magnitude(largest_code); }

  __device__ double magnitude(int code) const {
    const int exponent = code >> fraction_bits, one = 1 << fraction_bits, fraction = code & (one - 1);
    const bool is_subnormal = exponent == 0 && tensor.dtype != E8M0;
    const double significand = is_subnormal ? fraction : one + fraction;
    return ldexp(significand, static_cast<int>(exponent + is_subnormal - bias - fraction_bits));
  }

  __device__ float operator[](i64 i) const {
    if (tensor.dtype < E4M3FN) return tensor[i];
    const int bits = tensor.as<unsigned char>()[i], code = bits & ((1 << code_bits) - 1);
    const bool is_infinite = tensor.dtype == E5M2 && code == largest_code + 1;
    if (bits == nan_pattern || (code > largest_code && !is_infinite)) return infinity() - infinity();
    const float value = is_infinite ? infinity() : static_cast<float>(magnitude(code));
    return bits == code ? value : -value;
  }

  __device__ int encode(double value, bool saturates) const {
    if (value != value || (tensor.dtype == E8M0 && value <= 0)) return most(nan_pattern, 0);
    const double size = fmin(fabs(value), 4 * largest());
    int exponent;
    frexp(fmax(size, magnitude(tensor.dtype == E8M0 ? 0 : 1 << fraction_bits)), &exponent);
    const double steps = rint(ldexp(size, static_cast<int>(fraction_bits + 1 - exponent)));
    // The hidden bit of `steps` adds the 1 that is taken from the exponent here, and a carry moves on into it.
    i64 code = most((exponent + bias - 2) * (1 << fraction_bits) + static_cast<i64>(steps), 0);
    if (code > largest_code) {
      if (saturates || nan_pattern < 0) code = largest_code;
      else if (tensor.dtype == E5M2) code = largest_code + 1;
      else return nan_pattern;
    }
    const bool is_negative = copysign(1.0, value) < 0 && (code || has_negative_zero());
    return code | static_cast<i64>(is_negative) << code_bits;
  }

  __device__ void store(i64 i, double value, bool saturates) const {
    if (tensor.dtype < E4M3FN) return tensor.store(i, static_cast<float>(value));
    // From capability 8.9 on, this is the card's own instruction.
    const bool is_native = saturates && (tensor.dtype == E4M3FN || tensor.dtype == E5M2);
    const __nv_fp8_interpretation_t format = tensor.dtype == E4M3FN ? __NV_E4M3 : __NV_E5M2;
    const float single = static_cast<float>(value);
    tensor.as<unsigned char>()[i] =
        is_native && single == value ? __nv_cvt_float_to_fp8(single, __NV_SATFINITE, format) : encode(value, saturates);
  }
};

// How a matrix is cut into blocks that share a scale. Those at its last rows and columns may be smaller.
struct Blocks {
  i64 rows, columns, height, width;

  __device__ i64 per_row() const { return (columns + width - 1) / width; }
  __device__ i64 of(i64 element) const { return element / columns / height * per_row() + element % columns / width; }
};

enum Rule : i64 { FLOOR, CEIL, RCEIL, EVEN };

KERNEL widen(Narrow x, Tensor out, i64 count) {
  for_each(count, [&](i64 i) { out.store(i, x[i]); });
}

KERNEL narrow(Tensor x, i64 saturates, Narrow out, i64 count) {
  for_each(count, [&](i64 i) { out.store(i, x.dtype == FLOAT64 ? x.as<double>()[i] : x[i], saturates); });
}

KERNEL largest_in_blocks(Tensor x, Blocks blocks, Tensor amax, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 block, Member member) {
    const i64 top = block / blocks.per_row() * blocks.height, left = block % blocks.per_row() * blocks.width;
    const i64 height = least(blocks.height, blocks.rows - top), width = least(blocks.width, blocks.columns - left);
    float size = 0;
    member.share(height * width, [&](i64 t) {
      size = larger(size, fabsf(x[(top + t / width) * blocks.columns + left + t % width]));
    });
    size = member.max(size);
    if (member.leads()) amax.store(block, size);
  });
}

// The scales that take each block's largest magnitude to `range`. With `outer`, they are relative to that.
KERNEL quotient_scales(Tensor amax, Tensor outer, float range, Narrow scales, i64 count) {
  for_each(count, [&](i64 i) {
    const float scale = amax[i] / range;
    scales.store(i, outer && outer[0] != 0 ? scale / outer[0] : scale, true);
  });
}

KERNEL power_of_two_scales(Tensor amax, Narrow elements, Rule rule, Narrow scales, i64 count) {
  for_each(count, [&](i64 i) {
    const double size = amax[i];
    int exponent, top;
    const double fraction = frexp(fmin(size, 0x1p128), &exponent), top_fraction = frexp(elements.largest(), &top);
    const double rounds_up_from = 1 - ldexp(1.0, static_cast<int>(-2 - elements.fraction_bits));
    const bool goes_up = rule == CEIL    ? fraction > 0.5
                         : rule == RCEIL ? fraction > top_fraction
                                         : rule == EVEN && fraction >= rounds_up_from;
    scales.store(i, size != size ? size : ldexp(1.0, size ? exponent + goes_up - top : -127), true);
  });
}

__device__ inline float scale_of(i64 element, Blocks blocks, Narrow scales, Tensor outer) {
  const float scale = scales[blocks.of(element)];
  return outer ? scale * outer[0] : scale;
}

KERNEL quantize(Tensor x, Blocks blocks, Narrow scales, Tensor outer, Narrow out, i64 count) {
  for_each(count, [&](i64 i) {
    const float scale = scale_of(i, blocks, scales, outer);
    out.store(i, scale == 0 ? x[i] * 0 : x[i] / scale, true);
  });
}

KERNEL dequantize(Narrow x, Blocks blocks, Narrow scales, Tensor outer, Tensor out, i64 count) {
  for_each(count, [&](i64 i) { out.store(i, x[i] * scale_of(i, blocks, scales, outer)); });
}
