// The daemon outlives the run, and then writes more than a ring holds.
#include "host.h"

int main(void) {
    int root_alive[2];
    CHECK(pipe(root_alive) == 0);
    pid_t child = fork();
    if (child != 0) {
        CHECK(status_of(child) == 0);
        leave_sentinel();
        return fflush(stdout);
    }
    CHECK(daemon(0, 1) == 0);
    char byte;
    close(root_alive[1]);
    CHECK(read(root_alive[0], &byte, 1) == 0);
    for (int round = 0; round < 4; round++) {
        churn(25000);
        child = fork();
        if (child == 0) _exit(2);
        CHECK(status_of(child) == 2);
    }
    CHECK(system("true") == 0);
    puts("the daemon is done");
}
