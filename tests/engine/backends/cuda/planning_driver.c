/* Stands in for the driver while the real cuDNN builds plans: it accepts the kernels that NVRTC has compiled for them,
   and can run none. With STAND_IN_REFUSES_KERNELS it accepts none, as a driver that is too old for them would. */
#include <cuda.h>
#include <stdlib.h>

static char accepted;

/* cuDNN looks up many functions that it does not call. The linker gives this one their names. */
CUresult any_other(void) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, 0; }
CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "refused by the stand-in", 0; }

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jit_options, void **jit_values,
                           unsigned jit_count, CUlibraryOption *options, void **values, unsigned count) {
  *library = (CUlibrary)&accepted;
  return getenv("STAND_IN_REFUSES_KERNELS") ? CUDA_ERROR_INVALID_IMAGE : 0;
}
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  return *kernel = (CUkernel)&accepted, 0;
}
CUresult cuLibraryUnload(CUlibrary library) { return 0; }
