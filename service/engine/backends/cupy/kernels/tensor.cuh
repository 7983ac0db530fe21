// Tensors in device memory. Kernels read any float type as float32 and round once, when they store.
// The dtype is a run-time value that all threads share, so each file compiles once for every mix of dtypes.
// cuda/tensor.py packs these structs. It adds no padding, so no struct may need any.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// The bound keeps each kernel's registers within what the largest block may have.
#define KERNEL extern "C" __global__ void __launch_bounds__(1024)

using i64 = long long;

__device__ inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
__device__ inline i64 most(i64 a, i64 b) { return a > b ? a : b; }

// Only narrow.cu reads and writes those from E4M3FN on.
enum Dtype : i64 {
  BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, BOOL, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0, E2M3, E3M2, E2M1
};

constexpr int MAX_RANK = 16;
constexpr int WIDE = 8;  // 16-bit elements in the widest load

template <int N>
struct Floats {
  float at[N];
};

struct Tensor {
  void* data;  // null for an optional tensor that is absent
  Dtype dtype;

  __device__ explicit operator bool() const { return data != nullptr; }

  template <class T>
  __device__ T* as() const { return static_cast<T*>(data); }

  __device__ float operator[](i64 i) const {
    if (dtype == BFLOAT16) return __bfloat162float(as<__nv_bfloat16>()[i]);
    if (dtype == FLOAT16) return __half2float(as<__half>()[i]);
    return as<float>()[i];
  }

  __device__ i64 integer(i64 i) const { return dtype == INT32 ? as<int>()[i] : as<i64>()[i]; }

  __device__ void store(i64 i, float value) const {
    if (dtype == BFLOAT16) as<__nv_bfloat16>()[i] = __float2bfloat16_rn(value);
    else if (dtype == FLOAT16) as<__half>()[i] = __float2half_rn(value);
    else as<float>()[i] = value;
  }

  // N is 1 or WIDE, and divides i. Allocations are aligned for it.
  template <int N>
  __device__ Floats<N> load(i64 i) const {
    Floats<N> values;
    if constexpr (N == 1) {
      values.at[0] = (*this)[i];
    } else if (dtype == FLOAT32) {
      const float4* source = reinterpret_cast<const float4*>(as<float>() + i);
      const float4 low = source[0], high = source[1];
      const float all[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
      for (int k = 0; k < N; k++) values.at[k] = all[k];
    } else {
      const uint4 packed = *reinterpret_cast<const uint4*>(as<unsigned short>() + i);
      const unsigned pairs[] = {packed.x, packed.y, packed.z, packed.w};
      auto bits = [&](int k) { return static_cast<unsigned short>(pairs[k / 2] >> (k % 2 * 16)); };
      if (dtype == BFLOAT16) {
        for (int k = 0; k < N; k++) values.at[k] = __bfloat162float(__ushort_as_bfloat16(bits(k)));
      } else {
        for (int k = 0; k < N; k++) values.at[k] = __half2float(__ushort_as_half(bits(k)));
      }
    }
    return values;
  }

  template <int N>
  __device__ void store(i64 i, const Floats<N>& values) const {
    const float* v = values.at;
    if constexpr (N == 1) {
      store(i, v[0]);
    } else if (dtype == FLOAT32) {
      float4* target = reinterpret_cast<float4*>(as<float>() + i);
      target[0] = float4{v[0], v[1], v[2], v[3]};
      target[1] = float4{v[4], v[5], v[6], v[7]};
    } else {
      unsigned pairs[N / 2];
      if (dtype == BFLOAT16) {
        for (int k = 0; k < N; k += 2) pairs[k / 2] = word<__nv_bfloat162_raw>(__floats2bfloat162_rn(v[k], v[k + 1]));
      } else {
        for (int k = 0; k < N; k += 2) pairs[k / 2] = word<__half2_raw>(__floats2half2_rn(v[k], v[k + 1]));
      }
      *reinterpret_cast<uint4*>(as<unsigned short>() + i) = uint4{pairs[0], pairs[1], pairs[2], pairs[3]};
    }
  }

 private:
  template <class Raw>
  __device__ static unsigned word(Raw pair) { return pair.x | static_cast<unsigned>(pair.y) << 16; }
};

// Where the elements of a strided or broadcast tensor lie. The innermost dimension comes first; rank is at least 1.
struct Layout {
  i64 rank, shape[MAX_RANK], strides[MAX_RANK];

  __device__ i64 offset(i64 index) const {
    i64 offset = 0;
    for (int d = 0; d < rank - 1; d++) {
      offset += index % shape[d] * strides[d];
      index /= shape[d];
    }
    return offset + index * strides[rank - 1];
  }
};

struct View {
  Tensor tensor;
  Layout layout;

  __device__ float operator[](i64 index) const { return tensor[layout.offset(index)]; }
  __device__ void store(i64 index, float value) const { tensor.store(layout.offset(index), value); }
};

// Where a row starts that runs along the middle axis of [outer, length, inner].
__device__ inline i64 row_start(i64 row, i64 length, i64 inner) { return row / inner * length * inner + row % inner; }

// A dense 4-d tensor in NCHW or NHWC order.
struct Image {
  Tensor tensor;
  i64 batch, channels, height, width;
  i64 batch_stride, channel_stride, row_stride, column_stride;

  struct Place { i64 image, channel, row, column; };

  __device__ i64 offset(i64 image, i64 channel, i64 row, i64 column) const {
    return image * batch_stride + channel * channel_stride + row * row_stride + column * column_stride;
  }

  __device__ float operator()(i64 image, i64 channel, i64 row, i64 column) const {
    return tensor[offset(image, channel, row, column)];
  }

  __device__ Place place(i64 offset) const {
    return {offset / batch_stride % batch, offset / channel_stride % channels, offset / row_stride % height,
            offset / column_stride % width};
  }
};
