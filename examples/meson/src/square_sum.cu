#include <Python.h>
#include <cuda_runtime.h>

namespace {

__device__ unsigned long long total;

__global__ void add_squares(unsigned count) {
  const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(&total, i * i);
}

PyObject* below(PyObject*, PyObject* args) {
  unsigned count;
  if (!PyArg_ParseTuple(args, "I", &count)) return nullptr;
  unsigned long long sum = 0;
  cudaMemcpyToSymbol(total, &sum, sizeof sum);
  add_squares<<<count / 256 + 1, 256>>>(count);
  cudaMemcpyFromSymbol(&sum, total, sizeof sum);
  if (const cudaError_t status = cudaGetLastError()) {
    return PyErr_Format(PyExc_RuntimeError, "%s", cudaGetErrorString(status));
  }
  return PyLong_FromUnsignedLongLong(sum);
}

PyObject* has_gpu(PyObject*, PyObject*) {
  int count = 0;
  return PyBool_FromLong(cudaGetDeviceCount(&count) == cudaSuccess && count > 0);
}

PyMethodDef methods[] = {
    {"below", below, METH_VARARGS, "below(n): the sum of i * i for i in range(n)."},
    {"has_gpu", has_gpu, METH_NOARGS, "Whether there is a GPU to run on."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "square_sum", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_square_sum() { return PyModuleDef_Init(&definition); }
