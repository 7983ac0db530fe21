// topk over the middle axis of [outer, length, inner]: a merge sort of indices that keeps the k best of each run.
// Once runs are longer than k, each pass has half the work of the last. So a row takes length * log(k)^2 steps.
#include "threads.cuh"

// Indices, in rows of `length`. Each `span` elements of x have a sorted run, and the runs lie side by side.
// With a span of 1 there is no need to store them.
struct Runs {
  Tensor indices;
  i64 length, k, span;

  __device__ i64 pitch() const { return least(span, k); }
  __device__ i64 size(i64 run) const { return least(pitch(), most(length - run * span, 0)); }
  __device__ i64 offset(i64 row, i64 run, i64 rank) const { return row * length + run * pitch() + rank; }
  __device__ i64 index(i64 row, i64 run, i64 rank) const {
    return indices ? indices.as<i64>()[offset(row, run, rank)] : run;
  }
};

// NaN counts as the largest value.
__device__ inline bool is_larger(float a, float b) { return a > b || (a != a && b == b); }

// Each entry finds its new rank by a binary search of the neighbouring run. At a tie the earlier run goes first.
KERNEL merge_runs(Tensor x, i64 inner, i64 wants_largest, Runs from, i64 runs, Runs to, i64 count) {
  auto beats = [&](float a, float b) { return wants_largest ? is_larger(a, b) : is_larger(b, a); };
  for_each(count, [&](i64 item) {
    const i64 rank = item % from.pitch(), run = item / from.pitch() % runs, row = item / from.pitch() / runs;
    if (rank >= from.size(run)) return;
    const i64 start = row_start(row, from.length, inner), index = from.index(row, run, rank), neighbour = run ^ 1;
    const float value = x[start + index * inner];
    i64 ahead = 0, end = from.size(neighbour);
    while (ahead < end) {
      const i64 middle = (ahead + end) / 2;
      const float other = x[start + from.index(row, neighbour, middle) * inner];
      if (neighbour < run ? !beats(value, other) : beats(other, value)) ahead = middle + 1;
      else end = middle;
    }
    if (rank + ahead < to.k) to.indices.as<i64>()[to.offset(row, run / 2, rank + ahead)] = index;
  });
}

// Calls body(i, index, at) for each element i of the output, with its index in the row and its place in x.
template <class Body>
__device__ void for_each_chosen(i64 count, Runs best, i64 inner, Body body) {
  for_each(count, [&](i64 i) {
    const i64 row = i / inner / best.k * inner + i % inner, index = best.index(row, 0, i / inner % best.k);
    body(i, index, row_start(row, best.length, inner) + index * inner);
  });
}

KERNEL gather_chosen(Tensor x, Runs best, i64 inner, Tensor out, Tensor indices, i64 count) {
  for_each_chosen(count, best, inner, [&](i64 i, i64 index, i64 at) {
    out.store(i, x[at]);
    indices.as<i64>()[i] = index;
  });
}

// dx starts at zero.
KERNEL scatter_chosen(Tensor upstream, Runs best, i64 inner, Tensor dx, i64 count) {
  for_each_chosen(count, best, inner, [&](i64 i, i64, i64 at) { dx.store(at, upstream[i]); });
}
