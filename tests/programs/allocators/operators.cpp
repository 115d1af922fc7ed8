// Leaks through every form of new, and churns through every form of delete. A program or a plugin.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <leakscan.h>
#include <new>

constexpr size_t KIB = 1024;
constexpr std::align_val_t PAGE{4096};

static void *used(void *block, size_t size = 100 * KIB) {
    memset(block, 1, size);
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

static void leak() {
    used(operator new(110 * KIB));                          // new
    used(operator new[](120 * KIB));                        // array
    used(operator new(130 * KIB, std::nothrow));            // nothrow
    used(operator new[](140 * KIB, std::nothrow));          // nothrow array
    used(operator new(150 * KIB, PAGE));                    // aligned
    used(operator new[](160 * KIB, PAGE));                  // aligned array
    used(operator new(170 * KIB, PAGE, std::nothrow));      // aligned nothrow
    used(operator new[](180 * KIB, PAGE, std::nothrow));    // aligned nothrow array
    used(malloc(190 * KIB));                                // malloc
}

static void churn(size_t size) {
    void *plain[6], *aligned[6];
    for (int i = 0; i < 6; i++) {
        plain[i] = used(i < 3 ? operator new(size) : operator new[](size));
        aligned[i] = used(i < 3 ? operator new(size, PAGE) : operator new[](size, PAGE));
    }
    operator delete(plain[0]);
    operator delete(plain[1], size);
    operator delete(plain[2], std::nothrow);
    operator delete[](plain[3]);
    operator delete[](plain[4], size);
    operator delete[](plain[5], std::nothrow);
    operator delete(aligned[0], PAGE);
    operator delete(aligned[1], size, PAGE);
    operator delete(aligned[2], PAGE, std::nothrow);
    operator delete[](aligned[3], PAGE);
    operator delete[](aligned[4], size, PAGE);
    operator delete[](aligned[5], PAGE, std::nothrow);
}

static int handled;

static void run_out_of_memory() {
    volatile size_t too_much = size_t{1} << 60;
    std::set_new_handler([] {
        handled++;
        throw std::bad_alloc();
    });
    try {
        used(operator new(too_much));
    } catch (const std::bad_alloc &) {
        printf("caught after %d\n", handled);
    }
}

extern "C" int main(int count, char **) {
    if (count > 1) run_out_of_memory();
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
        leak();
    }
    churn(333 * KIB);
    return 0;
}
