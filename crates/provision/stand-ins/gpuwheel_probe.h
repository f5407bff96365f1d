/* gpuwheel includes this header in a program that a build compiles and runs to find the machine's GPU.
 * During the build the program is told of the requested GPUs. At any other time it asks the real driver. */

#include <cuda_runtime_api.h>
#include <stdlib.h>
#include <string.h>

/* Returns the architecture of GPU `index`, such as 86, or 0 if no such GPU is reported. */
static inline int gpuwheel_gpu(int index) {
  const char *list = getenv("GPUWHEEL_LAUNCHER_GPUS");
  for (; list && index > 0; index--) {
    list = strchr(list, ',');
    if (list) list++;
  }
  return list ? atoi(list) : 0;
}

static inline cudaError_t gpuwheel_count(int *count) {
  if (!gpuwheel_gpu(0)) return cudaGetDeviceCount(count);
  for (*count = 0; gpuwheel_gpu(*count); ++*count) continue;
  return cudaSuccess;
}

static inline cudaError_t gpuwheel_get_device(int *index) {
  if (!gpuwheel_gpu(0)) return cudaGetDevice(index);
  *index = 0;
  return cudaSuccess;
}

static inline cudaError_t gpuwheel_set_device(int index) {
  return gpuwheel_gpu(index) ? cudaSuccess : cudaSetDevice(index);
}

static inline cudaError_t gpuwheel_properties(struct cudaDeviceProp *properties, int index) {
  if (!gpuwheel_gpu(index)) return cudaGetDeviceProperties(properties, index);
  memset(properties, 0, sizeof *properties);
  strcpy(properties->name, "NVIDIA GPU");
  properties->major = gpuwheel_gpu(index) / 10;
  properties->minor = gpuwheel_gpu(index) % 10;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = 1024;
  return cudaSuccess;
}

/* Only the architecture is known. Any other question goes to the real driver, and fails without one. */
static inline cudaError_t gpuwheel_attribute(int *value, enum cudaDeviceAttr attribute, int index) {
  int gpu = gpuwheel_gpu(index);
  if (gpu && attribute == cudaDevAttrComputeCapabilityMajor) *value = gpu / 10;
  else if (gpu && attribute == cudaDevAttrComputeCapabilityMinor) *value = gpu % 10;
  else return cudaDeviceGetAttribute(value, attribute, index);
  return cudaSuccess;
}

#undef cudaGetDeviceProperties
#define cudaGetDeviceProperties gpuwheel_properties
#define cudaGetDeviceCount gpuwheel_count
#define cudaGetDevice gpuwheel_get_device
#define cudaSetDevice gpuwheel_set_device
#define cudaDeviceGetAttribute gpuwheel_attribute
