#include "scale.h"

namespace {

constexpr int kBlock = 256;

__global__ void scale_kernel(const float* in, float* out, float factor, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) out[i] = in[i] * factor;
}

}  // namespace

cudaError_t launch_scale(const float* in, float* out, float factor, int64_t count, cudaStream_t stream) {
  if (count == 0) return cudaSuccess;
  scale_kernel<<<(count + kBlock - 1) / kBlock, kBlock, 0, stream>>>(in, out, factor, count);
  return cudaGetLastError();
}
