// The rotary position embedding of [batch, heads, length, width].
#include "threads.cuh"

struct Turn {
  float cosine, sine;
};

// Whole quarter turns are taken off in float64, which leaves an error of 2^-32 at an angle of 2^20.
// Taylor's series then have at most pi / 4 to cover.
__device__ inline Turn turn_by(double angle) {
  double turns = angle * 0.15915494309189535;
  turns -= rint(turns);
  const double quarters = rint(4 * turns);
  const float x = (4 * turns - quarters) * 1.5707963267948966, s = x * x;
  const float sine = x + x * s * (-1.f / 6 + s * (1.f / 120 + s * (-1.f / 5040 + s * (1.f / 362880))));
  const float cosine = 1 + s * (-0.5f + s * (1.f / 24 + s * (-1.f / 720 + s * (1.f / 40320 - s * (1.f / 3628800)))));
  if (quarters == 0) return {cosine, sine};
  if (quarters == 1) return {-sine, cosine};
  if (quarters == -1) return {sine, -cosine};
  return {-cosine, -sine};
}

// There are either tables or frequencies. Without positions, a token's own number is its position.
struct Angles {
  Tensor cosines, sines, frequencies, positions;
  i64 pairs;
  i64 batch_stride;  // in tokens, and 0 where the batches share their positions or tables

  __device__ Turn turn(i64 batch, i64 token, i64 pair) const {
    const i64 at = batch * batch_stride + token, position = positions ? positions.integer(at) : at;
    if (cosines) return {cosines[position * pairs + pair], sines[position * pairs + pair]};
    return turn_by(static_cast<double>(position) * frequencies[pair]);
  }
};

// An item is a pair, or a column that is only copied. The gradient is the rotation with the other sign.
KERNEL rope(Tensor x, i64 heads, i64 length, i64 width, Angles angles, i64 is_interleaved, float sign, Tensor out,
            i64 count) {
  const i64 pairs = angles.pairs;
  for_each(count, [&](i64 item) {
    const i64 row = item / (width - pairs), pair = item % (width - pairs), start = row * width;
    if (pair >= pairs) return out.store(start + pairs + pair, x[start + pairs + pair]);
    const i64 first = start + (is_interleaved ? 2 * pair : pair), second = first + (is_interleaved ? 1 : pairs);
    const Turn turn = angles.turn(row / length / heads, row % length, pair);
    const float a = x[first], b = x[second], sine = sign * turn.sine;
    out.store(first, a * turn.cosine - b * sine);
    out.store(second, a * sine + b * turn.cosine);
  });
}
