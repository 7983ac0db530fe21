#include "threads.cuh"

// Among bfloat16, float16 and float32, at the speed of memory.
KERNEL cast_floats(Tensor x, Tensor out, i64 count) {
  const i64 whole = count / WIDE * WIDE;
  for_each(count / WIDE, [&](i64 i) { out.store(i * WIDE, x.load<WIDE>(i * WIDE)); });
  for_each(count - whole, [&](i64 i) { out.store(whole + i, x[whole + i]); });
}

// A double holds every float exactly and an i64 every integer, so each of these rounds once.
__device__ inline __nv_bfloat16 to_bfloat16(double value) { return __double2bfloat16(value); }
__device__ inline __nv_bfloat16 to_bfloat16(i64 value) { return __ll2bfloat16_rn(value); }
__device__ inline __half to_float16(double value) { return __double2half(value); }
__device__ inline __half to_float16(i64 value) { return __ll2half_rn(value); }

template <class Wide>
__device__ void store_converted(Tensor out, i64 i, Wide value) {
  switch (out.dtype) {
    case BFLOAT16: out.as<__nv_bfloat16>()[i] = to_bfloat16(value); break;
    case FLOAT16: out.as<__half>()[i] = to_float16(value); break;
    case FLOAT32: out.as<float>()[i] = static_cast<float>(value); break;
    case FLOAT64: out.as<double>()[i] = static_cast<double>(value); break;
    case INT32: out.as<int>()[i] = static_cast<int>(value); break;
    case INT64: out.as<i64>()[i] = static_cast<i64>(value); break;
    case BOOL: out.as<unsigned char>()[i] = value != 0; break;
    default: break;
  }
}

// Between any dtypes and layouts. Within one 16-bit dtype it moves the bits, NaN payloads too.
KERNEL cast_any(View source, View target, i64 count) {
  const Tensor x = source.tensor, out = target.tensor;
  for_each(count, [&](i64 index) {
    const i64 from = source.layout.offset(index), to = target.layout.offset(index);
    if (x.dtype == out.dtype && x.dtype <= FLOAT16) out.as<unsigned short>()[to] = x.as<unsigned short>()[from];
    else if (x.dtype == FLOAT64) store_converted<double>(out, to, x.as<double>()[from]);
    else if (x.dtype == INT32) store_converted<i64>(out, to, x.as<int>()[from]);
    else if (x.dtype == INT64) store_converted<i64>(out, to, x.as<i64>()[from]);
    else if (x.dtype == BOOL) store_converted<i64>(out, to, x.as<unsigned char>()[from] != 0);
    else store_converted<double>(out, to, x[from]);
  });
}
