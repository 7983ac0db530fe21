// The backward pass. Each gradient has a kernel that computes the scores again, so that one block owns each sum.
#include "attention.cuh"

struct Backward {
  Tensor upstream;
  Normalisers saved;
  Tensor offsets;  // for each query, the mean of the probabilities' gradients under those probabilities

  __device__ float probability(Score score, i64 place) const {
    return score.is_seen ? exponential(score.value - saved.top[place]) / saved.total[place] : 0;
  }

  // Takes the gradient of a probability, and gives that of its dot product.
  __device__ float by_product(Score score, i64 place, float by_probability) const {
    return score.is_seen ? probability(score, place) * (by_probability - offsets[place]) * score.slope : 0;
  }
};

// `out` is the forward output, in float32.
KERNEL attention_offsets(Tensor out, i64 width, Backward b, i64 rows, Teams teams) {
  for_each(rows, teams, [&](i64 row, Member member) {
    float sum = 0;
    member.share(width, [&](i64 i) { sum += out[row * width + i] * b.upstream[row * width + i]; });
    sum = member.sum(sum);
    if (member.leads()) b.offsets.store(row, sum);
  });
}

KERNEL attention_query_gradient(Attention a, Backward b, Tensor dq, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member) {
    const Work work(item, a.rows(), a.width);
    const Row q = a.query_row(a.q, a.width, work.head, work.first_row);
    const Row upstream = a.query_row(b.upstream, a.value_width, work.head, work.first_row);
    const Range keys = a.keys_seen_by(work.first_row);
    Slab sums{};
    for (i64 first = keys.first; first < keys.end; first += TILE) {
      const Row k = a.key_row(a.k, a.width, work.head, first);
      const Share products = dot_products(q, k);
      Share weights = dot_products(upstream, a.key_row(a.v, a.value_width, work.head, first));
      for (int n = 0; n < SHARE; n++) {
        const Score score = a.score(products.at[n], work.head, work.first_row + own_row(), first + own_column(n));
        weights.at[n] = b.by_product(score, q.number, weights.at[n]);
      }
      add_weighted(sums, weights, k, work.first_column);
    }
    a.query_row(dq, a.width, work.head, work.first_row).store(work.first_column, sums);
  });
}

// Here a tile's rows are keys, and its columns queries.
template <bool of_values>
__device__ void gradient_by_keys(const Attention& a, const Backward& b, Tensor gradient, i64 item) {
  const i64 width = of_values ? a.value_width : a.width;
  const Work work(item, a.keys, width);
  const Row k = a.key_row(a.k, a.width, work.head, work.first_row);
  const Row v = a.key_row(a.v, a.value_width, work.head, work.first_row);
  const Range rows = a.rows_seeing(work.first_row);
  Slab sums{};
  for (i64 first = rows.first; first < rows.end; first += TILE) {
    const Row q = a.query_row(a.q, a.width, work.head, first);
    const Row upstream = a.query_row(b.upstream, a.value_width, work.head, first);
    const Share products = dot_products(k, q);
    Share weights = of_values ? Share{} : dot_products(v, upstream);
    for (int n = 0; n < SHARE; n++) {
      const i64 row = first + own_column(n), place = a.place(work.head, row);
      const Score score = a.score(products.at[n], work.head, row, work.first_row + own_row());
      weights.at[n] = of_values ? b.probability(score, place) : b.by_product(score, place, weights.at[n]);
    }
    add_weighted(sums, weights, of_values ? upstream : q, work.first_column);
  }
  a.key_row(gradient, width, work.head, work.first_row).store(work.first_column, sums);
}

KERNEL attention_key_gradient(Attention a, Backward b, Tensor dk, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member) { gradient_by_keys<false>(a, b, dk, item); });
}

KERNEL attention_value_gradient(Attention a, Backward b, Tensor dv, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member) { gradient_by_keys<true>(a, b, dv, item); });
}
