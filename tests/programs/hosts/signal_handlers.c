// A handler maps memory wherever it lands, hooks included, on the thread's stack and on a small one.
#include "host.h"

#include <sys/auxv.h>
#include <sys/time.h>

static volatile sig_atomic_t signals;

static void handle(int signal) {
    (void)signal;
    int error = errno;
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    pages[0] = 1;
    pages = mremap(pages, 8192, 16384, MREMAP_MAYMOVE);
    CHECK(pages != MAP_FAILED && munmap(pages, 16384) == 0 && write(1, "", 0) == 0);
    signals++;
    errno = error;
}

int main(void) {
    // What the kernel needs, and the traditional SIGSTKSZ, above a guard page.
    size_t bytes = getauxval(AT_MINSIGSTKSZ) + 8192;
    char *guard = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, PAGE, PROT_NONE);
    CHECK(sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = bytes}, NULL) == 0);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = flags | SA_RESTART}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        for (signals = 0; signals < 200;) churn(20);
        // The child's handshake is interrupted too.
        pid_t child = fork();
        if (child == 0) handle(0), _exit(0);
        CHECK(status_of(child) == 0);
    }
    return leave_sentinel();
}
