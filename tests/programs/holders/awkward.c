/* Extension types that borrow the names of CPython's, misbehave when traversed, or keep memory far away. */
#include <Python.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>

typedef struct {
    PyObject_HEAD
    long width, height, stride, format;
    const char *habit;
    PyObject *payload;
} Box;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t original;

static int traverse_box(Box *self, visitproc visit, void *arg) {
    if (self->habit && getpid() != original) {
        if (!strcmp(self->habit, "crash")) *(volatile int *)self->width = 1;
        if (!strcmp(self->habit, "abort")) abort();
        /* What abort() does in a copy before glibc 2.25. */
        if (!strcmp(self->habit, "signal")) syscall(SYS_tgkill, original, original, SIGABRT);
        if (!strcmp(self->habit, "wait")) pthread_mutex_lock(&lock);
        while (!strcmp(self->habit, "dawdle")) __asm__ volatile("" ::: "memory");
    }
    Py_VISIT(self->payload);
    return 0;
}

static const char *names[] = {"frame", "generator", "dict", "collections.deque", "numpy.ndarray", "function", "set"};
enum { NAMES = sizeof names / sizeof *names };
static PyTypeObject boxes[NAMES];

/* box(number, payload, habit) */
static PyObject *box(PyObject *module, PyObject *args) {
    int number;
    PyObject *payload;
    const char *habit;
    if (!PyArg_ParseTuple(args, "iOs", &number, &payload, &habit)) return NULL;
    Box *self = (Box *)PyType_GenericAlloc(&boxes[number % NAMES], 0);
    self->width = 640, self->height = 480, self->stride = 1920, self->format = 3;
    Py_INCREF(payload);
    self->habit = strdup(habit), self->payload = payload;
    return (PyObject *)self;
}

typedef struct Link {
    struct Link *next;
    void *data;
} Link;

typedef struct {
    PyObject_HEAD
    Link *first;
} Chain;

/* Adds a block at the end of a list that begins with a dozen empty links. */
static PyObject *grow(Chain *self, PyObject *unused) {
    Link **place = &self->first;
    for (int depth = 0; depth < 12 || *place; depth++, place = &(*place)->next)
        if (!*place) *place = calloc(1, sizeof(Link));
    *place = calloc(1, sizeof(Link));
    (*place)->data = memset(malloc(100000), 1, 100000);
    Py_RETURN_NONE;
}

static PyMethodDef chain_methods[] = {{"grow", (PyCFunction)grow, METH_NOARGS}, {NULL}};
static PyTypeObject chain_type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "awkward.Chain",
                                  .tp_basicsize = sizeof(Chain), .tp_methods = chain_methods,
                                  .tp_new = PyType_GenericNew};
static PyMethodDef functions[] = {{"box", box, METH_VARARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "awkward", NULL, -1, functions};

PyMODINIT_FUNC PyInit_awkward(void) {
    original = getpid();
    pthread_mutex_lock(&lock);
    for (int number = 0; number < NAMES; number++) {
        boxes[number] = (PyTypeObject){PyVarObject_HEAD_INIT(NULL, 0).tp_name = names[number],
                                       .tp_basicsize = sizeof(Box), .tp_traverse = (traverseproc)traverse_box,
                                       .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC};
        PyType_Ready(&boxes[number]);
    }
    PyObject *module = PyModule_Create(&definition);
    PyType_Ready(&chain_type);
    PyModule_AddObject(module, "Chain", (PyObject *)&chain_type);
    return module;
}
