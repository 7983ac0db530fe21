// softmax and log_softmax over the middle axis of [outer, length, inner]. A team takes one row.
#include "threads.cuh"

template <int N>
__device__ void softmax_row(Tensor x, Tensor out, i64 start, i64 length, i64 inner, bool is_log, Member member) {
  auto each_value = [&](auto visit) {
    member.share(length, [&](i64 i) {
      const Floats<N> values = x.load<N>(start + i * inner);
      for (float value : values.at) visit(value);
    }, N);
  };
  float top = -infinity(), sum = 0;
  each_value([&](float value) { top = fmaxf(top, value); });  // A NaN reaches the outputs through the sum.
  top = member.max(top);
  each_value([&](float value) { sum += exponential(value - top); });
  sum = member.sum(sum);

  const float log_sum = logf(sum), reciprocal = 1 / sum;
  member.share(length, [&](i64 i) {
    Floats<N> values = x.load<N>(start + i * inner);
    for (float& value : values.at) value = is_log ? value - top - log_sum : exponential(value - top) * reciprocal;
    out.store(start + i * inner, values);
  }, N);
}

KERNEL softmax(Tensor x, i64 length, i64 inner, i64 is_log, Tensor out, i64 rows, Teams teams) {
  for_each(rows, teams, [&](i64 row, Member member) {
    if (inner == 1 && length % WIDE == 0) softmax_row<WIDE>(x, out, row * length, length, 1, is_log, member);
    else softmax_row<1>(x, out, row_start(row, length, inner), length, inner, is_log, member);
  });
}

// y is the forward output.
KERNEL softmax_backward(Tensor y, Tensor upstream, i64 length, i64 inner, i64 is_log, Tensor dx, i64 rows, Teams teams) {
  for_each(rows, teams, [&](i64 row, Member member) {
    const i64 start = row_start(row, length, inner);
    float sum = 0;
    member.share(length, [&](i64 i) {
      const i64 at = start + i * inner;
      sum += is_log ? upstream[at] : upstream[at] * y[at];
    });
    sum = member.sum(sum);
    member.share(length, [&](i64 i) {
      const i64 at = start + i * inner;
      dx.store(at, is_log ? upstream[at] - exponential(y[at]) * sum : (upstream[at] - sum) * y[at]);
    });
  });
}
