// Loads libpython late and privately, runs a script, unloads it, and goes on allocating.
// With FINALIZE=0 it is careless, and unloads an interpreter that is still initialized.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    void *python = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!python) return 2;
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int (*run_file)(FILE *, const char *, int, void *) = dlsym(python, "PyRun_SimpleFileExFlags");
    int failed = run_file(fopen(argv[2], "r"), argv[2], 1, NULL);
    if (atoi(getenv("FINALIZE"))) ((void (*)(void))dlsym(python, "Py_Finalize"))();
    dlclose(python);
    void *volatile block = malloc(1 << 20);
    free(block);
    return failed;
}
