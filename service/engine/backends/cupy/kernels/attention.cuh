// What both passes of attention know: where its rows lie, which keys they see, and their scores.
// The query heads that share a head of K are interleaved into one matrix, whose row r is query r / group. So they share
// each tile of keys, and the gradients of K and V need no second sum over heads.
#pragma once

#include "curves.cuh"
#include "tiles.cuh"

struct Mask {
  Tensor tensor;
  i64 batch_stride, head_stride, query_stride, key_stride;
};

struct Range {
  i64 first, end;
};

// A block's item: a tile of rows of one head of K, counted over all batches, and a slab of the result's columns.
struct Work {
  i64 head, first_row, first_column;

  __device__ Work(i64 item, i64 rows, i64 width) {
    const i64 tiles = (rows + TILE - 1) / TILE, slabs = (width + SLAB - 1) / SLAB;
    head = item / slabs / tiles;
    first_row = item / slabs % tiles * TILE;
    first_column = item % slabs * SLAB;
  }
};

struct Score {
  bool is_seen;
  float value;
  float slope;  // by the dot product
};

struct Attention {
  Tensor q, k, v;
  Mask mask;
  i64 kv_heads, group, queries, keys, width, value_width;
  i64 lowest, highest;  // Query i sees the keys from i + lowest to i + highest.
  float scale, softcap;

  __device__ i64 rows() const { return queries * group; }

  // A row's number in a tensor of [batch, heads, queries, ...].
  __device__ i64 place(i64 head, i64 row) const { return (head * group + row % group) * queries + row / group; }

  // This thread's row of the tile that starts at `first`.
  __device__ Row query_row(Tensor tensor, i64 columns, i64 head, i64 first) const {
    return {tensor, place(head, first + own_row()), columns, first + own_row() < rows()};
  }
  __device__ Row key_row(Tensor tensor, i64 columns, i64 head, i64 first) const {
    return {tensor, head * keys + first + own_row(), columns, first + own_row() < keys};
  }

  // All that lies outside these is outside the band for the whole tile.
  __device__ Range keys_seen_by(i64 first_row) const {
    const i64 last_row = least(first_row + TILE, rows()) - 1;
    return {most(first_row / group + lowest, 0), least(last_row / group + highest + 1, keys)};
  }
  __device__ Range rows_seeing(i64 first_key) const {
    const i64 end_key = least(first_key + TILE, keys);
    return {most(first_key - highest, 0) * group, least(end_key - lowest, queries) * group};
  }

  __device__ Score score(float product, i64 head, i64 row, i64 key) const {
    const Score unseen{false, -infinity(), 0};
    const i64 query = row / group;
    if (query >= queries || key >= keys || key < query + lowest || key > query + highest) return unseen;
    Score score{true, product * scale, scale};
    if (softcap != 0) {
      score.slope *= tanh_slope(score.value / softcap);
      score.value = softcap * hyperbolic_tangent(score.value / softcap);
    }
    if (!mask.tensor) return score;
    const i64 at = head / kv_heads * mask.batch_stride + (head % kv_heads * group + row % group) * mask.head_stride +
                   query * mask.query_stride + key * mask.key_stride;
    if (mask.tensor.dtype == BOOL) return mask.tensor.as<unsigned char>()[at] ? score : unseen;
    score.value += mask.tensor[at];
    return score;
  }
};

// Float32, one of each for a query: its probabilities are exp(score - top) / total.
// The LSE alone would not do: beside a mask of -1e9, float32 has no room for log(total).
struct Normalisers {
  Tensor top, total;
};
