// batch_norm and group_norm. In a reduction, item i has the elements at kept.offset(i) + reduced.offset(t).
#include "threads.cuh"

// Each `image_size` elements have their own statistics, one for each `group_size` channels.
// To batch_norm the whole batch is one image, and each channel a group.
struct Norm {
  Tensor mean, inverse_deviation;
  i64 channels, channel_stride, group_size, image_size;

  struct Place { i64 channel, statistic; };

  __device__ Place place(i64 at) const {
    const i64 channel = at / channel_stride % channels;
    return {channel, (at / image_size * channels + channel) / group_size};
  }

  __device__ float normalised(float x, Place place) const {
    return (x - mean[place.statistic]) * inverse_deviation[place.statistic];
  }
};

__device__ inline float weighted(float value, Tensor weight, i64 channel) {
  return weight ? value * weight[channel] : value;
}

KERNEL channel_moments(Tensor x, Layout kept, Layout reduced, i64 terms, Tensor means, Tensor variances, i64 count,
                       Teams teams) {
  for_each(count, teams, [&](i64 item, Member member) {
    const i64 start = kept.offset(item);
    auto average = [&](auto term) {
      float sum = 0;
      member.share(terms, [&](i64 t) { sum += term(x[start + reduced.offset(t)]); });
      return member.sum(sum) / terms;
    };
    const float mean = average([](float value) { return value; });
    const float variance = average([&](float value) { return (value - mean) * (value - mean); });
    if (!member.leads()) return;
    means.store(item, mean);
    variances.store(item, variance);
  });
}

KERNEL invert_deviation(Tensor variance, float epsilon, Tensor out, i64 count) {
  for_each(count, [&](i64 i) { out.store(i, 1 / sqrtf(variance[i] + epsilon)); });
}

KERNEL update_running(Tensor old, float of_old, Tensor batch, float of_batch, Tensor out, i64 count) {
  for_each(count, [&](i64 i) { out.store(i, of_old * old[i] + of_batch * batch[i]); });
}

KERNEL channel_norm_forward(Tensor x, Norm norm, Tensor weight, Tensor bias, Tensor out, i64 count) {
  for_each(count, [&](i64 i) {
    const Norm::Place place = norm.place(i);
    const float value = weighted(norm.normalised(x[i], place), weight, place.channel);
    out.store(i, bias ? value + bias[place.channel] : value);
  });
}

// Sums the weighted upstream gradient, alone and times the normalised x. Either result may be absent.
KERNEL channel_gradient_sums(Tensor x, Layout kept, Layout reduced, i64 terms, Norm norm, Tensor upstream, Tensor weight,
                             float divisor, Tensor sums, Tensor product_sums, i64 count, Teams teams) {
  for_each(count, teams, [&](i64 item, Member member) {
    const i64 start = kept.offset(item);
    float sum = 0, product_sum = 0;
    member.share(terms, [&](i64 t) {
      const i64 at = start + reduced.offset(t);
      const Norm::Place place = norm.place(at);
      const float g = weighted(upstream[at], weight, place.channel);
      sum += g;
      product_sum += g * norm.normalised(x[at], place);
    });
    sum = member.sum(sum);
    product_sum = member.sum(product_sum);
    if (!member.leads()) return;
    if (sums) sums.store(item, sum / divisor);
    if (product_sums) product_sums.store(item, product_sum / divisor);
  });
}

// Running statistics do not depend on x, and so have no paths through the mean and the variance.
KERNEL channel_input_gradient(Tensor x, Norm norm, Tensor upstream, Tensor weight, Tensor through_mean,
                              Tensor through_variance, Tensor dx, i64 count) {
  for_each(count, [&](i64 i) {
    const Norm::Place place = norm.place(i);
    const i64 statistic = place.statistic;
    float g = weighted(upstream[i], weight, place.channel);
    if (through_mean) g = g - through_mean[statistic] - norm.normalised(x[i], place) * through_variance[statistic];
    dx.store(i, g * norm.inverse_deviation[statistic]);
  });
}
