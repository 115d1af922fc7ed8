// Prints the ELF addresses of two calls: one from an inlined function, one from a hidden function.
#include <cstdio>
#include <link.h>

__attribute__((noinline)) void print_call_site() {
    auto after_call = reinterpret_cast<ElfW(Addr)>(__builtin_return_address(0));
    std::printf("%lu\n", after_call - 1 - _r_debug.r_map->l_addr);
}

namespace shapes {
template <typename T> __attribute__((always_inline)) inline void inner(T) {
    print_call_site(); // inner
    asm volatile("");
}

__attribute__((noipa)) void outer(int size) {
    inner(size); // outer
    asm volatile("");
}

__attribute__((noipa)) static void hidden() {
    print_call_site(); // hidden
    asm volatile("");
}
} // namespace shapes

int main() {
    shapes::outer(VARIANT);
    shapes::hidden();
}
