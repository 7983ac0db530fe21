// cumsum over the middle axis of [outer, length, inner]. A team takes one row, in rounds of RUN terms for each member.
#include "threads.cuh"

constexpr int RUN = 4;

KERNEL cumsum(Tensor x, i64 length, i64 inner, i64 is_from_the_end, Tensor out, i64 rows, Teams teams) {
  for_each(rows, teams, [&](i64 row, Member member) {
    const i64 start = row_start(row, length, inner);
    auto offset = [&](i64 i) { return start + (is_from_the_end ? length - 1 - i : i) * inner; };
    float carry = -0.0f;  // Adding it changes nothing, not even the sign of a zero.
    for (i64 done = 0; done < length; done += member.size * RUN) {
      const i64 first = done + member.lane * RUN;
      float sums[RUN], sum = -0.0f;
      for (int k = 0; k < RUN; k++) {
        if (first + k < length) sum += x[offset(first + k)];
        sums[k] = sum;
      }
      const Member::Prefix prefix = member.prefix_sum(sum);
      for (int k = 0; k < RUN; k++)
        if (first + k < length) out.store(offset(first + k), carry + (prefix.before + sums[k]));
      carry += prefix.total;
    }
  });
}
