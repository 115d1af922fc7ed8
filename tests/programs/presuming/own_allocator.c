// Has its allocator linked in, as Redis and rustc do. Like most allocators, it leaves `reallocarray` and C23's
// sized frees to the C library, which passes them on to `realloc` and `free`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 1 << 13 };

static _Alignas(16) char heap[256][BLOCK];
static size_t used = 1;
static void *volatile last_freed;

void *malloc(size_t size) { return size <= BLOCK ? heap[used++] : NULL; }
void *calloc(size_t count, size_t size) { return count * size <= BLOCK ? heap[used++] : NULL; }
void *realloc(void *block, size_t size) { return block && size <= BLOCK ? block : malloc(size); }
void free(void *block) { last_freed = block; }

int main(void) {
    void *(*resize)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "reallocarray");
    char *block = strdup("kept");
    if (resize(block, 10, 100) != block) return 1;
    if (resize(block, SIZE_MAX, 2) || errno != ENOMEM) return 2;
    const char *names[] = {"free_sized", "free_aligned_sized"};
    for (int i = 0; i < 2; i++) {
        void (*release)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, names[i]);
        if (!release) continue;
        void *volatile small = malloc(16);
        release(small, 16, 16);
        if (last_freed != small) return 3;
    }
    return puts(block) < 0;
}
