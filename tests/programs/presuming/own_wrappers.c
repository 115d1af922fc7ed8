// Wraps two functions of the C library, and reaches each real one by its other name.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile int entries;

void *mmap(void *at, size_t length, int access, int flags, int fd, off_t offset) {
    if (++entries > 1) abort();
    return mmap64(at, length, access, flags, fd, offset);
}

void _exit(int code) {
    if (++entries > 2) abort();
    _Exit(code);
}

int main(void) {
    _exit(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? 1 : 7);
}
