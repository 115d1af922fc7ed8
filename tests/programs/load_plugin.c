/* Runs the `main` of a library that it loads with RTLD_LOCAL, as Python loads an extension. */
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    return ((int (*)(int, char **))dlsym(plugin, "main"))(count - 1, arguments + 1);
}
