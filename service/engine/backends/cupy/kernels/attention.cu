// The forward pass: an online softmax over tiles of keys. No score leaves its block.
#include "attention.cuh"

KERNEL attention_forward(Attention a, Tensor out, Tensor lse, Normalisers saved, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member) {
    const Work work(item, a.rows(), a.value_width);
    const Row q = a.query_row(a.q, a.width, work.head, work.first_row);
    const Range keys = a.keys_seen_by(work.first_row);
    float top = -infinity(), shift = 0, total = 0;
    Slab sums{};
    for (i64 first = keys.first; first < keys.end; first += TILE) {
      Share scores = dot_products(q, a.key_row(a.k, a.width, work.head, first));
      const float old_top = top;
      for (int n = 0; n < SHARE; n++) {
        scores.at[n] = a.score(scores.at[n], work.head, work.first_row + own_row(), first + own_column(n)).value;
        top = fmaxf(top, scores.at[n]);  // A NaN reaches the outputs through the sums.
      }
      top = row_team().max(top);
      shift = top == -infinity() ? 0 : top;  // Until a key is seen, -inf less -inf would be NaN.
      const float rescale = exponential(old_top - shift);
      total *= rescale;
      for (float& sum : sums.at) sum *= rescale;
      for (float& score : scores.at) {
        score = exponential(score - shift);
        total += score;
      }
      add_weighted(sums, scores, a.key_row(a.v, a.value_width, work.head, first), work.first_column);
    }
    total = row_team().sum(total);
    const float divisor = total == 0 ? 1 : total;  // A row that sees no key gives zeros.
    for (float& sum : sums.at) sum /= divisor;
    a.query_row(out, a.value_width, work.head, work.first_row).store(work.first_column, sums);

    if (!q.exists || work.first_column != 0 || !row_team().leads()) return;
    if (lse) lse.store(q.number, shift + logf(total));
    if (saved.top) {
      saved.top.store(q.number, shift);
      saved.total.store(q.number, divisor);
    }
  });
}
