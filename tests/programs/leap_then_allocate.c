// A handler leaves the hook of `puts` by siglongjmp. Then a block is kept, from one depth after another.
#include "hosts/host.h"

#include <alloca.h>
#include <setjmp.h>

static sigjmp_buf landing;

static void leap(int signal) { siglongjmp(landing, signal); }

KEEP_FRAME static void keep_at_depth(size_t depth) {
    opaque(alloca(depth));
    churn(10);
    opaque(memset(opaque(malloc(1000)), 1, 1000));
}

int main(void) {
    // The hook faults as it searches this for an epoch.
    char *unreadable = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, leap);
    for (volatile int round = 0; round < 100; round++) {
        if (sigsetjmp(landing, 1)) keep_at_depth(16 * round);
        else CHECK(!puts(unreadable));
    }
}
