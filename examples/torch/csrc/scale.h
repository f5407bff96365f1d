#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

// The kernel's file includes none of torch's headers, which cost nvcc minutes.
cudaError_t launch_scale(const float* in, float* out, float factor, int64_t count, cudaStream_t stream);
