// Leaks 2 MiB an epoch in small blocks through each of two forms of new.
#include <cstring>
#include <leakscan.h>
#include <new>

constexpr size_t SIZE = 128;

static void use(void *block) {
    memset(block, 1, SIZE);
    asm volatile("" : : "r"(block) : "memory");
}

int main() {
    for (int epoch = 0; epoch < 12; epoch++) {
        leakscan_epoch(NULL);
        for (size_t leaked = 0; leaked < 2 << 20; leaked += SIZE) {
            use(operator new(SIZE));                        // plain
            use(operator new(SIZE, std::align_val_t{64}));  // aligned
        }
    }
}
