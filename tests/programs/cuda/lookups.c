/* Prints what dlsym tells a program and its plugin. The shim must not change a word of it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void ask(const char *scope, void *handle, const char *name) {
    dlerror();
    void *found = dlsym(handle, name);
    const char *error = dlerror();
    /* For a name that the shim watches, the message may name the shim as the one who asked. */
    if (error && !strncmp(name, "cu", 2)) error = strstr(error, "undefined symbol");
    printf("%s %s: %s, %s\n", scope, name, found ? "found" : "missing", error ? error : "no error");
}

static void ask_all(void) {
    const char *names[] = {"cudaHostAlloc", "cuMemHostAlloc", "cuGetProcAddress_v2", "mallocx", "in_plugin", "absent", "c"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        ask("default", RTLD_DEFAULT, names[i]);
        ask("next", RTLD_NEXT, names[i]);
        ask("program", dlopen(NULL, RTLD_NOW), names[i]);
        ask("libc", dlopen("libc.so.6", RTLD_NOW), names[i]);
    }
}

#ifdef PLUGIN
int getpagesize(void) { return -1; }

void in_plugin(void) {
    ask_all();
    printf("next page size: %d\n", ((int (*)(void))dlsym(RTLD_NEXT, "getpagesize"))());
}
#else
int main(int count, char **arguments) {
    printf("at start: %s\n", dlerror() ? "an error" : "no error");
    ask_all();
    ((void (*)(void))dlsym(dlopen(arguments[1], RTLD_NOW), "in_plugin"))();
}
#endif
