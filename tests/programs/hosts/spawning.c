// Every way to start a process that skips the fork handlers, or loses the shim.
#include "host.h"

#include <sched.h>
#include <spawn.h>
#include <sys/syscall.h>

static int in_clone(void *unused) {
    (void)unused;
    churn(50);
    return 6;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        churn(50);
        return atoi(argv[1]);
    }
    char *again[] = {argv[0], "7", NULL}, *nothing[] = {NULL};
    pid_t child = vfork();
    if (child == 0) execv(argv[0], again), _exit(1);
    CHECK(status_of(child) == 7);
    child = vfork();
    if (child == 0) execv("/no/such/program", again), _exit(errno);
    CHECK(status_of(child) == ENOENT);
    // Some shells allocate there, in their parent's heap.
    child = vfork();
    if (child == 0) churn(50), _exit(4);
    CHECK(status_of(child) == 4);

    char **environments[] = {nothing, NULL, environ};
    for (int index = 0; index < 3; index++) {
        CHECK(posix_spawn(&child, argv[0], NULL, NULL, again, environments[index]) == 0);
        CHECK(status_of(child) == 7);
    }
    CHECK(posix_spawnp(&child, "no-such-program", NULL, NULL, again, environ) == ENOENT);
    CHECK(execve(opaque((void *)8), again, environ) == -1 && errno == EFAULT);
    CHECK(execve("/no/such/program", again, opaque((void *)8)) == -1);
    CHECK(WEXITSTATUS(system("exit 5")) == 5);

    child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) churn(50), _exit(8);
    CHECK(status_of(child) == 8);
    static char stack[64 << 10] __attribute__((aligned(16)));
    CHECK(status_of(clone(in_clone, stack + sizeof stack, SIGCHLD, NULL)) == 6);
    CHECK(status_of(clone(in_clone, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL)) == 6);

    clearenv();
    child = fork();
    if (child == 0) churn(50), execv(argv[0], again);
    CHECK(status_of(child) == 7);
    return leave_sentinel();
}
