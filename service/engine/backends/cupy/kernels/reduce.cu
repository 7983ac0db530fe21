// Item i reduces the elements at kept.offset(i) + reduced.offset(t), for each t below terms.
#include "threads.cuh"

KERNEL reduce_sum(Tensor x, Layout kept, Layout reduced, i64 terms, float divisor, Tensor out, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member member) {
    const i64 start = kept.offset(item);
    float sum = 0;
    member.share(terms, [&](i64 t) { sum += x[start + reduced.offset(t)]; });
    sum = member.sum(sum);
    if (member.leads()) out.store(item, sum / divisor);
  });
}

KERNEL reduce_max(Tensor x, Layout kept, Layout reduced, i64 terms, Tensor out, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member member) {
    const i64 start = kept.offset(item);
    float top = -infinity();
    member.share(terms, [&](i64 t) { top = larger(top, x[start + reduced.offset(t)]); });
    top = member.max(top);
    if (member.leads()) out.store(item, top);
  });
}

// `top` holds each item's largest value.
KERNEL count_ties(Tensor x, Layout kept, Layout reduced, i64 terms, Tensor top, Tensor ties, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member member) {
    const i64 start = kept.offset(item);
    float found = 0;
    member.share(terms, [&](i64 t) { found += x[start + reduced.offset(t)] == top[item]; });
    found = member.sum(found);
    if (member.leads()) ties.store(item, found);
  });
}

// The elements of a tie share the gradient evenly.
KERNEL reduce_max_backward(Tensor x, View top, View ties, View upstream, Tensor dx, i64 count) {
  for_each(count, [&](i64 i) { dx.store(i, x[i] == top[i] ? upstream[i] / ties[i] : 0); });
}
