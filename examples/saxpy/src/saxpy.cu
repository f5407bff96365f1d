#include "saxpy.h"

#include <cuda_runtime.h>

namespace {

constexpr unsigned kBlock = 256;

__global__ void saxpy_kernel(float a, const float* x, float* y, std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}

}  // namespace

const char* saxpy(float a, const float* x, float* y, std::size_t count) {
  if (count == 0) return nullptr;
  const std::size_t bytes = count * sizeof(float);
  float* device = nullptr;
  cudaError_t status = cudaMalloc(&device, 2 * bytes);
  if (status == cudaSuccess) status = cudaMemcpy(device, x, bytes, cudaMemcpyHostToDevice);
  if (status == cudaSuccess) status = cudaMemcpy(device + count, y, bytes, cudaMemcpyHostToDevice);
  if (status == cudaSuccess) {
    saxpy_kernel<<<(count + kBlock - 1) / kBlock, kBlock>>>(a, device, device + count, count);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(y, device + count, bytes, cudaMemcpyDeviceToHost);
  cudaFree(device);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

int device_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}
