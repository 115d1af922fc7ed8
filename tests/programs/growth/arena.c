// Stands for a library with its own allocator: one mapping, handed out bit by bit.
#include <string.h>
#include <sys/mman.h>

static char *next;

void arena_open(size_t size) {
    next = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void arena_store(size_t size) {
    memset(next, 1, size);
    next += size;
}
