#include <Python.h>

const char *horner_exp(double x, int terms, double *sum);
int horner_gpus(void);

static PyObject *series(PyObject *module, PyObject *args) {
  double x, sum;
  int terms;
  if (!PyArg_ParseTuple(args, "di", &x, &terms)) return NULL;
  const char *error = horner_exp(x, terms, &sum);
  return error ? PyErr_Format(PyExc_RuntimeError, "%s", error) : PyFloat_FromDouble(sum);
}

static PyObject *gpus(PyObject *module, PyObject *unused) { return PyLong_FromLong(horner_gpus()); }

static PyMethodDef methods[] = {
    {"exp", series, METH_VARARGS, "exp(x, terms): the first terms of the exponential series."},
    {"gpus", gpus, METH_NOARGS, "The number of usable GPUs."},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "horner", NULL, 0, methods};

PyMODINIT_FUNC PyInit_horner(void) { return PyModuleDef_Init(&definition); }
