// Brings its own new and delete, and prints whether they are the ones in use. A program or a plugin.
#include <cstdio>
#include <cstdlib>
#include <new>

static int made, released;

__attribute__((noinline)) void *operator new(size_t size) { return made++, malloc(size); }
__attribute__((noinline)) void operator delete(void *block) noexcept { released++, free(block); }

extern "C" int main(int, char **) {
    void *volatile block = operator new(100);
    operator delete(block);
    printf("%d %d\n", made, released);
    return 0;
}
