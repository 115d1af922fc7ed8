// A handler leaves by siglongjmp, as time-outs in C often do, out of whatever hook it interrupted.
#include "host.h"

#include <setjmp.h>
#include <sys/time.h>

static sigjmp_buf landing;

static void leap(int signal) { siglongjmp(landing, signal); }

int main(void) {
    char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGALRM, leap);
    for (volatile int round = 0; round < 1000; round++) {
        if (sigsetjmp(landing, 1)) continue;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 30 + round % 50}}, NULL);
        // Unlike malloc, these may be interrupted so.
        for (;;) {
            mmap(page, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            (void)!write(1, "", 0);
        }
    }
    churn(50000);
    return leave_sentinel();
}
