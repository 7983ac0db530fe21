// cross_entropy over the middle axis of [outer, classes, inner]. A team takes one token.
#include "threads.cuh"

struct Loss {
  Tensor x, targets, weights;
  i64 classes, inner, ignore_index;
  float on_target, on_each;  // how label smoothing shares out a token's weight

  __device__ bool keeps(i64 token) const { return targets.integer(token) != ignore_index; }
  __device__ float weight(i64 label) const { return weights ? weights[label] : 1; }
};

// The log of one token's softmax. Its two terms stay apart, as a large maximum would swallow the other.
struct LogSoftmax {
  Tensor x;
  i64 start, inner;
  float top, log_sum;

  __device__ LogSoftmax(const Loss& loss, i64 token, Member member)
      : x(loss.x), start(row_start(token, loss.classes, loss.inner)), inner(loss.inner), top(-infinity()) {
    member.share(loss.classes, [&](i64 label) { top = fmaxf(top, x[offset(label)]); });
    top = member.max(top);
    float sum = 0;
    member.share(loss.classes, [&](i64 label) { sum += exponential(x[offset(label)] - top); });
    log_sum = logf(member.sum(sum));
  }

  __device__ i64 offset(i64 label) const { return start + label * inner; }
  __device__ float operator[](i64 label) const { return x[offset(label)] - top - log_sum; }
};

KERNEL token_weights(Loss loss, Tensor out, i64 tokens) {
  for_each(tokens, [&](i64 token) {
    out.store(token, loss.keeps(token) ? loss.weight(loss.targets.integer(token)) : 0);
  });
}

KERNEL token_losses(Loss loss, Tensor out, i64 tokens, Teams teams) {
  for_each(tokens, teams, [&](i64 token, Member member) {
    const LogSoftmax log_p(loss, token, member);
    float spread = 0;
    if (loss.on_each != 0) {
      member.share(loss.classes, [&](i64 label) { spread += loss.weight(label) * log_p[label]; });
      spread = member.sum(spread) * loss.on_each;
    }
    if (!member.leads()) return;
    const i64 target = loss.targets.integer(token);
    out.store(token, loss.keeps(token) ? -(loss.on_target * loss.weight(target) * log_p[target] + spread) : 0);
  });
}

// Only a mean has a divisor.
KERNEL logit_gradient(Loss loss, View upstream, Tensor divisor, Tensor dx, i64 tokens, Teams teams) {
  for_each(tokens, teams, [&](i64 token, Member member) {
    const LogSoftmax log_p(loss, token, member);
    const bool is_kept = loss.keeps(token);
    const i64 target = loss.targets.integer(token);
    const float on_target = is_kept ? loss.on_target * loss.weight(target) : 0;
    auto spread = [&](i64 label) { return loss.on_each != 0 ? loss.on_each * loss.weight(label) : 0; };
    float mass = 0;
    member.share(loss.classes, [&](i64 label) { mass += spread(label); });
    mass = member.sum(mass) + on_target;

    const float factor = divisor ? upstream[token] / divisor[0] : upstream[token];
    member.share(loss.classes, [&](i64 label) {
      const float wanted = spread(label) + (label == target ? on_target : 0);
      dx.store(log_p.offset(label), is_kept ? exponential(log_p[label]) * (mass * factor) - wanted * factor : 0);
    });
  });
}
