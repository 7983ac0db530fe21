// How threads share the work. Any grid covers any size, and every sum has a fixed order: there are no atomics.
#pragma once

#include "functions.cuh"
#include "tensor.cuh"

constexpr int WARP = 32;

// Calls body(i) for each i below count. Neighbouring threads take neighbouring i.
template <class Body>
__device__ void for_each(i64 count, Body body) {
  const i64 step = static_cast<i64>(gridDim.x) * blockDim.x;
  for (i64 i = static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

// The threads that reduce one item, such as a row, together: `size` of them, `spacing` apart in their block.
// A spacing above 1 interleaves teams, which keeps loads coalesced where neighbouring items are adjacent in memory.
// Both are powers of two, spacing is at most a warp, and their product is at most a warp or else the whole block.
struct Teams {
  i64 size, spacing;
};

struct Member {
  i64 lane;  // its place in the team
  int size, spacing;

  __device__ bool leads() const { return lane == 0; }

  // Calls body(i) for this member's share of 0, width, 2 * width, ... below count.
  template <class Body>
  __device__ void share(i64 count, Body body, int width = 1) const {
    for (i64 i = lane * width; i < count; i += size * width) body(i);
  }

  // Every thread of the block must call these, and every member gets the answer.
  __device__ float sum(float value) const { return reduce(value, [](float a, float b) { return a + b; }); }
  __device__ float max(float value) const { return reduce(value, [](float a, float b) { return larger(a, b); }); }

  // The sum over the members before this one, and over all. It never subtracts, so no member feels a later one's value.
  struct Prefix { float before, total; };

  __device__ Prefix prefix_sum(float value) const {
    const int span = size * spacing;
    Prefix sums{-0.0f, value};
    for (int distance = spacing; distance < span && distance < WARP; distance *= 2) {
      const float other = __shfl_xor_sync(0xffffffff, sums.total, distance);
      if (threadIdx.x & distance) sums.before += other;
      sums.total += other;
    }
    if (span <= WARP) return sums;

    __shared__ float of_warp[WARP][WARP];
    const int team = threadIdx.x % spacing, own_warp = threadIdx.x / WARP;
    if (threadIdx.x % WARP == team) of_warp[own_warp][team] = sums.total;
    sums.total = -0.0f;
    __syncthreads();
    for (int warp = 0; warp < span / WARP; warp++) {
      if (warp == own_warp) sums.before += sums.total;
      sums.total += of_warp[warp][team];
    }
    __syncthreads();
    return sums;
  }

 private:
  template <class Combine>
  __device__ float reduce(float value, Combine combine) const {
    const int span = size * spacing;
    for (int distance = spacing; distance < span && distance < WARP; distance *= 2)
      value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    if (span <= WARP) return value;

    __shared__ float of_warp[WARP][WARP];
    const int team = threadIdx.x % spacing;
    if (threadIdx.x % WARP == team) of_warp[threadIdx.x / WARP][team] = value;
    __syncthreads();
    value = of_warp[0][team];
    for (int warp = 1; warp < span / WARP; warp++) value = combine(value, of_warp[warp][team]);
    __syncthreads();
    return value;
  }
};

// Calls body(item, member) for each item below count, in every thread of the item's team.
template <class Body>
__device__ void for_each(i64 count, Teams teams, Body body) {
  const int size = teams.size, spacing = teams.spacing, thread = threadIdx.x;
  const i64 per_block = blockDim.x / size;
  const int team = thread / (size * spacing) * spacing + thread % spacing, lane = thread / spacing % size;
  // A team left over in the last block still has to reach the barriers. With this lane it has no share and no leader.
  const i64 idle = 1ll << 56;
  for (i64 first = blockIdx.x * per_block; first < count; first += gridDim.x * per_block) {
    const bool has_item = first + team < count;
    body(has_item ? first + team : count - 1, Member{has_item ? lane : idle, size, spacing});
  }
}
