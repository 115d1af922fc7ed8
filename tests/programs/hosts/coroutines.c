// Stacks between guard pages, on the heap and inside the thread's own, some resumed by other threads.
#include "host.h"

#include <ucontext.h>

enum { BYTES = 16 << 10, COUNT = 3 };
static ucontext_t scheduler, contexts[COUNT];
static int steps;

static void body(int index) {
    for (;; steps++) {
        churn(20);
        swapcontext(&contexts[index], &scheduler);
    }
}

static void *resume_all(void *unused) {
    for (int round = 0; round < 50 * COUNT; round++) {
        swapcontext(&scheduler, &contexts[round % COUNT]);
        churn(5);
    }
    return unused;
}

int main(void) {
    char inside[BYTES], *guarded = mmap(NULL, BYTES + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guarded + PAGE, BYTES, PROT_READ | PROT_WRITE);
    char *stacks[COUNT] = {guarded + PAGE, malloc(BYTES), inside};
    for (volatile int index = 0; index < COUNT; index++) {
        memset(stacks[index], 0x5a, BYTES);
        getcontext(&contexts[index]);
        contexts[index].uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = BYTES};
        makecontext(&contexts[index], (void (*)(void))body, 1, index);
    }
    resume_all(NULL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, resume_all, NULL) == 0 && pthread_join(thread, NULL) == 0);
    printf("%d steps\n", steps);
    return leave_sentinel();
}
