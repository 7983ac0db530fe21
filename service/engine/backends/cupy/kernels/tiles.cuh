// Products of square tiles in shared memory. A block works on one tile, and LANES neighbouring threads on each row.
// Every thread of the block must call these. cupy/attention.py has the same sizes.
#pragma once

#include "threads.cuh"

constexpr int TILE = 32, LANES = 8;
constexpr int SHARE = TILE / LANES;  // a thread's elements of a tile
constexpr int SLAB = 128;            // the columns of a result that a block keeps in registers

using Share = Floats<SHARE>;
using Slab = Floats<SLAB / LANES>;

// The spare column puts the rows in different banks.
__shared__ float left_tile[TILE][TILE + 1], right_tile[TILE][TILE + 1];

__device__ inline int own_row() { return threadIdx.x / LANES; }
__device__ inline int own_column(int n) { return threadIdx.x % LANES + n * LANES; }
__device__ inline Member row_team() { return {own_column(0), LANES, 1}; }

// The row of a matrix that this thread loads or stores for its block. Past the matrix's end it reads as zeros.
struct Row {
  Tensor tensor;
  i64 number, width;
  bool exists;

  __device__ void stage(float (&tile)[TILE][TILE + 1], i64 first) const {
    for (int n = 0; n < SHARE; n++) {
      const i64 column = first + own_column(n);
      tile[own_row()][own_column(n)] = exists && column < width ? tensor[number * width + column] : 0;
    }
  }

  __device__ void store(i64 first, const Slab& values) const {
#pragma unroll
    for (int n = 0; n < SLAB / LANES; n++) {
      const i64 column = first + own_column(n);
      if (exists && column < width) tensor.store(number * width + column, values.at[n]);
    }
  }
};

// This thread's share of left @ right^T.
__device__ inline Share dot_products(Row left, Row right) {
  Share sums{};
  for (i64 first = 0; first < left.width; first += TILE) {
    left.stage(left_tile, first);
    right.stage(right_tile, first);
    __syncthreads();
    if (left.exists) {
      for (int k = 0; k < TILE; k++)
        for (int n = 0; n < SHARE; n++)
          sums.at[n] = fmaf(left_tile[own_row()][k], right_tile[own_column(n)][k], sums.at[n]);
    }
    __syncthreads();
  }
  return sums;
}

// Adds this thread's share of weights @ right, for the slab of columns from `first` on.
__device__ inline void add_weighted(Slab& sums, const Share& weights, Row right, i64 first) {
  for (int n = 0; n < SHARE; n++) left_tile[own_row()][own_column(n)] = weights.at[n];
#pragma unroll
  for (int part = 0; part < SLAB / TILE; part++) {
    if (first + part * TILE >= right.width) break;
    right.stage(right_tile, first + part * TILE);
    __syncthreads();
    Share of_tile{};
    for (int k = 0; k < TILE; k++)
      for (int n = 0; n < SHARE; n++)
        of_tile.at[n] = fmaf(left_tile[own_row()][k], right_tile[k][own_column(n)], of_tile.at[n]);
    for (int n = 0; n < SHARE; n++) sums.at[part * SHARE + n] += of_tile.at[n];
    __syncthreads();
  }
}
