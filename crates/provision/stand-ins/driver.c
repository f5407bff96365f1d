/* Stands in for NVML and for the CUDA driver's library while a backend runs. It reports the requested GPUs,
 * and answers only the questions that build scripts ask. Each function returns 0 for success. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 3, INVALID_DEVICE = 101, ATTRIBUTE_MAJOR = 75, ATTRIBUTE_MINOR = 76 };

/* Returns the architecture of GPU `index`, such as 86, or 0 if there is no such GPU. */
static int gpu(long index) {
  const char *list = getenv("GPUWHEEL_LAUNCHER_GPUS");
  for (; list && index > 0; index--) {
    list = strchr(list, ',');
    if (list) list++;
  }
  return list ? atoi(list) : 0;
}

static int count(int *gpus) {
  for (*gpus = 0; gpu(*gpus); ++*gpus) continue;
  return 0;
}

static int capability(long index, int *major, int *minor) {
  *major = gpu(index) / 10;
  *minor = gpu(index) % 10;
  return gpu(index) ? 0 : INVALID_DEVICE;
}

static int name(long index, char *text, unsigned size) {
  snprintf(text, size, "NVIDIA sm_%d", gpu(index));
  return 0;
}

/* NVIDIA writes CUDA 12.9 as 12090. */
static int cuda_version(int *version) {
  int major = 0, minor = 0;
  const char *text = getenv("GPUWHEEL_LAUNCHER_CUDA");
  if (text) sscanf(text, "%d.%d", &major, &minor);
  *version = major * 1000 + minor * 10;
  return 0;
}

/* NVML. A device's handle is its index plus one, because a null handle means none. */

int nvmlInit(void) { return 0; }
int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int error) { return "gpuwheel's stand-in cannot answer that"; }
int nvmlDeviceGetCount(int *gpus) { return count(gpus); }
int nvmlDeviceGetCount_v2(int *gpus) { return count(gpus); }
int nvmlDeviceGetHandleByIndex(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetCudaComputeCapability(long handle, int *major, int *minor) { return capability(handle - 1, major, minor); }
int nvmlDeviceGetName(long handle, char *text, unsigned size) { return name(handle - 1, text, size); }
int nvmlDeviceGetMemoryInfo(long handle, void *memory) { return NOT_SUPPORTED; }
int nvmlSystemGetCudaDriverVersion(int *version) { return cuda_version(version); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return cuda_version(version); }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "999.00"); return 0; }

/* The CUDA driver. */

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return cuda_version(version); }
int cuDeviceGetCount(int *gpus) { return count(gpus); }
int cuDeviceGet(int *device, int index) { *device = index; return gpu(index) ? 0 : INVALID_DEVICE; }
int cuDeviceGetName(char *text, int size, int device) { return name(device, text, size); }
int cuDeviceComputeCapability(int *major, int *minor, int device) { return capability(device, major, minor); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  int unwanted;
  if (attribute == ATTRIBUTE_MAJOR) return capability(device, value, &unwanted);
  if (attribute == ATTRIBUTE_MINOR) return capability(device, &unwanted, value);
  return NOT_SUPPORTED;
}
