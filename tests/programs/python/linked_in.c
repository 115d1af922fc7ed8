// A program with CPython linked into it, which gives its script a function of its own.
#include <Python.h>

static void *volatile kept;

static PyObject *keep(PyObject *module, PyObject *unused) {
    kept = memset(malloc(1 << 20), 1, 1 << 20); // native
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"keep", keep, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "host", NULL, -1, methods};

static PyObject *PyInit_host(void) { return PyModule_Create(&definition); }

int main(int argc, char **argv) {
    PyImport_AppendInittab("host", PyInit_host);
    Py_Initialize();
    int failed = PyRun_SimpleFile(fopen(argv[1], "r"), argv[1]); // script
    return Py_FinalizeEx() || failed;
}
