// What a CUDA kernel needs in order to compile for the host, unchanged. host_scheduler.cpp runs its threads.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
#include <string.h>

#include <utility>

#undef __global__
#define __global__ __attribute__((noinline))
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(threads)

extern "C" {
extern struct Index { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int distance);
}

namespace host {

template <class... Parameters, size_t... index>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<index...>) {
  kernel(*static_cast<Parameters*>(values[index])...);
}

// Takes the arguments as cuLaunchKernel does.
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
  call(kernel, values, std::index_sequence_for<Parameters...>());
}

}  // namespace host
