// Stands in for the CUDA runtime where cuDNN's frontend asks it for the card's capability, which attention does even
// when it is given a description of the card.
#include <driver_types.h>

extern "C" cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

extern "C" cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 9;
  return cudaSuccess;
}
