/* Two made-up cards behind the driver's, NVML's and cuDNN's entry points. It is compiled against the real cuda.h, so
   the names, types and constants that the probes use are held to that header. It computes nothing. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct { const char *name, *bus; int major, minor; } cards[] = {
    {"Old card", "0000:B1:00.0", 7, 0}, {"New card", "0000:3A:00.0", 9, 0}};

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

CUresult cuInit(unsigned flags) {
  sleep(setting("STAND_IN_INIT_SLEEPS", 0));
  return setting("STAND_IN_CARDS", 2) ? setting("STAND_IN_INIT_STATUS", 0) : CUDA_ERROR_NO_DEVICE;
}
CUresult cuGetErrorString(CUresult error, const char **text) {
  return *text = error == CUDA_ERROR_NO_DEVICE ? "no device is detected" : "said by the stand-in", 0;
}
CUresult cuDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER", 12080); return 0; }
CUresult cuDeviceGetCount(int *count) { *count = setting("STAND_IN_CARDS", 2); return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice d) { snprintf(name, size, "%s", cards[d].name); return 0; }
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice d) { snprintf(id, size, "%s", cards[d].bus); return 0; }
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice d) { memset(uuid, 0, 16); uuid->bytes[15] = 0xa0 + d; return 0; }
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice d) {
  cuDeviceGetUuid(uuid, d);
  return uuid->bytes[0] = d == 1 && setting("STAND_IN_MIG", 0), 0;
}
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice d) { *bytes = (size_t)80 << 30; return 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice d) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 132; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = cards[d].major; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = cards[d].minor; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return *value = setting("STAND_IN_EXCLUSIVE", 0) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT, 0;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

/* Another process holds the card for the first so many attempts. */
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice d) {
  static int attempts;
  if (attempts++ >= setting("STAND_IN_BUSY", 0)) return *context = (CUcontext)&cards[d], 0;
  return setting("STAND_IN_EXCLUSIVE", 0) ? CUDA_ERROR_DEVICE_UNAVAILABLE : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuCtxSetCurrent(CUcontext context) { return context ? 0 : CUDA_ERROR_INVALID_CONTEXT; }

enum { NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6, NVML_VERSION_MISMATCH = 25 };
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;

int nvmlInit_v2(void) { return sleep(setting("STAND_IN_NVML_SLEEPS", 0)); }
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, const void **card) {
  for (int i = 0; i < 2; i++)
    if (!strcmp(bus, cards[i].bus)) return *card = &cards[i], 0;
  return NVML_NOT_FOUND;
}
static char instance;
int nvmlDeviceGetHandleByUUID(const char *uuid, const void **device) {
  return strcmp(uuid, "MIG-01000000-0000-0000-0000-0000000000a1") ? NVML_NOT_FOUND : (*device = &instance, 0);
}
int nvmlDeviceGetMemoryInfo_v2(const void *card, Memory *memory) {
  memory->used = card == &cards[1] ? 5ull << 30 : card == &instance ? 1ull << 30 : 0;
  return memory->version == 0x02000028 ? 0 : NVML_VERSION_MISMATCH;
}
int nvmlDeviceGetUtilizationRates(const void *card, unsigned *rates) {
  rates[0] = 37, rates[1] = 5;
  return card == &cards[1] ? 0 : NVML_NOT_SUPPORTED;
}
int nvmlDeviceGetTemperature(const void *card, int sensor, unsigned *degrees) {
  static unsigned readings;
  return *degrees = 40 + readings++, 0;
}
int nvmlDeviceGetTotalEccErrors(const void *card, int kind, int counter, unsigned long long *count) {
  *count = kind == 1 && counter == 0 ? 2 : 99;
  return card == &cards[1] ? 0 : NVML_NOT_SUPPORTED;
}

size_t cudnnGetVersion(void) { return setting("STAND_IN_CUDNN", 91300); }
const char *cudnnGetErrorString(int status) { return "CUDNN_STATUS_NOT_INITIALIZED"; }
int cudnnCreate(void **handle) { return setting("STAND_IN_CUDNN_STATUS", 0); }
int cudnnDestroy(void *handle) { return 0; }
