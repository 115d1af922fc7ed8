// A library like CUDA's, with much writable data that is never touched.
#include <dlfcn.h>

char kernels[64 << 20] = {1};

void *look_up(const char *name) { return dlsym(0, name); }
