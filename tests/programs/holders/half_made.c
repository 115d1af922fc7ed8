/* An extension whose object is in a state that the cycle collector never has to look at. */
#include <Python.h>
#include <structmember.h>
#include <sys/mman.h>

typedef struct {
    PyObject_HEAD
    PyObject *unready, *dangling, *junk, *payload;
} Shell;

static PyMemberDef members[] = {
    {"unready", T_OBJECT, offsetof(Shell, unready), READONLY},
    {"dangling", T_OBJECT, offsetof(Shell, dangling), READONLY},
    {"junk", T_OBJECT, offsetof(Shell, junk), READONLY},
    {"payload", T_OBJECT, offsetof(Shell, payload), 0},
    {NULL},
};

static PyTypeObject shell_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "half_made.Shell", .tp_basicsize = sizeof(Shell), .tp_members = members};
/* As NumPy's scalar types are for a part of its import. */
static PyTypeObject unready_type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "half_made.Unready"};
static size_t junk[8] = {1, 1 << 20, 1 << 20, 1 << 20};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "half_made", NULL, -1};

PyMODINIT_FUNC PyInit_half_made(void) {
    PyObject *module = PyModule_Create(&definition);
    PyType_Ready(&shell_type);
    Shell *shell = (Shell *)PyType_GenericAlloc(&shell_type, 0);
    shell->unready = (PyObject *)&unready_type;
    shell->dangling = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    shell->junk = (PyObject *)junk;
    PyModule_AddObject(module, "shell", (PyObject *)shell);
    return module;
}
