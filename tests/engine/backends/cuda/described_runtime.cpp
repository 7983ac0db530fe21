// Stands in for the CUDA runtime where cuDNN's frontend asks it for the card's capability, which attention does even
// when it is given a description of the card.
#include <driver_types.h>

extern "C" cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

extern "C" cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  // Only these: the frontend's struct is CUDA 13's, which is shorter than CUDA 12's.
  properties->major = 9;
  properties->minor = 0;
  return cudaSuccess;
}
