// Closes every descriptor and gives the numbers to one file, to which nothing may then write.
#include "host.h"

#include <sys/resource.h>
#include <sys/stat.h>

enum { REUSED = 64, OUTPUT = 200 };

static void work(void) {
    churn(20000);
    struct stat status;
    for (int descriptor = 0; descriptor < REUSED; descriptor++)
        CHECK(fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0);
}

int main(void) {
    dup2(1, OUTPUT);
    for (int descriptor = 0; descriptor < OUTPUT; descriptor++) close(descriptor);
    // The shim's socket gets a standard stream's number here.
    pid_t child = fork();
    if (child == 0) _exit(open("/dev/null", O_RDONLY));
    CHECK(status_of(child) == 0);

    CHECK(memfd_create("data", 0) == 0);
    for (int descriptor = 1; descriptor < REUSED; descriptor++) CHECK(dup(0) == descriptor);
    work();
    child = fork();
    work();
    if (child == 0) _exit(0);
    CHECK(status_of(child) == 0);
    dup2(OUTPUT, 1);
    return leave_sentinel();
}
