#include <cuda_runtime.h>

#include <utility>

// One kernel for each number of terms. More of them make a longer compile.
#ifndef MAX_TERMS
#define MAX_TERMS 16
#endif

namespace {

__device__ double result;

// The first `Terms` terms of the series for exp(x), by Horner's rule.
template <int Terms>
__global__ void exp_series(double x) {
  double sum = 1;
#pragma unroll
  for (int k = Terms - 1; k > 0; --k) sum = 1 + sum * x / k;
  result = sum;
}

template <int... Index>
void launch(int terms, double x, std::integer_sequence<int, Index...>) {
  void (*const kernels[])(double) = {exp_series<Index + 1>...};
  kernels[terms - 1]<<<1, 1>>>(x);
}

}  // namespace

// Returns a description of the failure, or null.
extern "C" const char* horner_exp(double x, int terms, double* sum) {
  if (terms < 1 || terms > MAX_TERMS) return "there is no kernel for that many terms";
  launch(terms, x, std::make_integer_sequence<int, MAX_TERMS>{});
  cudaMemcpyFromSymbol(sum, result, sizeof *sum);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

extern "C" int horner_gpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}
