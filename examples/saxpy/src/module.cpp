#include <Python.h>

#include "saxpy.h"

namespace {

PyObject* py_saxpy(PyObject*, PyObject* args) {
  float a;
  Py_buffer x, y;
  if (!PyArg_ParseTuple(args, "fy*w*", &a, &x, &y)) return nullptr;
  if (x.len != y.len || x.itemsize != sizeof(float) || y.itemsize != sizeof(float)) {
    PyErr_SetString(PyExc_ValueError, "x and y must be float32 arrays of one length");
  } else if (const char* error = saxpy(a, static_cast<const float*>(x.buf),
                                       static_cast<float*>(y.buf), x.len / sizeof(float))) {
    PyErr_SetString(PyExc_RuntimeError, error);
  }
  PyBuffer_Release(&x);
  PyBuffer_Release(&y);
  if (PyErr_Occurred()) return nullptr;
  Py_RETURN_NONE;
}

PyObject* py_device_count(PyObject*, PyObject*) { return PyLong_FromLong(device_count()); }

PyMethodDef methods[] = {
    {"saxpy", py_saxpy, METH_VARARGS, "saxpy(a, x, y): set y to a * x + y on the GPU."},
    {"device_count", py_device_count, METH_NOARGS, "The number of usable GPUs."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "saxpy", nullptr, 0, methods};

}  // namespace

PyMODINIT_FUNC PyInit_saxpy() { return PyModuleDef_Init(&definition); }
