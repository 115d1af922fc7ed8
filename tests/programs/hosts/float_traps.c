// Calls each kind of hook with every floating-point trap on, and then with none, in an odd rounding mode.
// No hook may trap, or change the flags, the mode or errno.
#include "host.h"
#include <dlfcn.h>
#include <fenv.h>
#include <float.h>
#include <leakscan.h>
#include <math.h>
#include <spawn.h>
#include <sys/uio.h>

#define UNDISTURBED(call)                                                     \
    do {                                                                      \
        errno = EDOM;                                                         \
        call;                                                                 \
        CHECK(errno == EDOM);                                                 \
        CHECK(!fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_UPWARD);     \
    } while (0)

static volatile double awkward[] = {DBL_MAX, -DBL_MAX, DBL_MIN, 0.1, 2.5, 0x1p63, INFINITY, NAN};

static void *in_thread(void *unused) {
    CHECK(errno == 0 && !fetestexcept(FE_ALL_EXCEPT));
    UNDISTURBED(churn(10));
    return unused;
}

static void call_hooks(void) {
    for (size_t index = 0; index < sizeof awkward / sizeof *awkward; index++) {
        UNDISTURBED(printf("Epoch %zu, best loss %g\n", index + 1, awkward[index]));
        UNDISTURBED(fprintf(stdout, "%.1f %a %Le\n", awkward[index], awkward[index], LDBL_MAX));
        UNDISTURBED(leakscan_epoch("marked"));
        UNDISTURBED(leakscan_step(NULL));
        // Enough for the sampler to start skipping, and for the ring to fill.
        UNDISTURBED(churn(8000));
    }
    UNDISTURBED(fflush(stdout));
    UNDISTURBED(CHECK(writev(1, &(struct iovec){"Epoch 9\n", 8}, 1) == 8));
    void *pages;
    UNDISTURBED(pages = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    UNDISTURBED(pages = mremap(pages, 1 << 20, 1 << 19, MREMAP_MAYMOVE));
    UNDISTURBED(munmap(pages, 1 << 19));
    UNDISTURBED(CHECK(!posix_memalign(&pages, 4096, 1 << 20)); free(pages));
    UNDISTURBED(CHECK(dlsym(RTLD_DEFAULT, "puts")));
    pthread_t thread;
    UNDISTURBED(CHECK(!pthread_create(&thread, NULL, in_thread, NULL)); pthread_join(thread, NULL));
    pid_t child;
    UNDISTURBED(child = fork());
    if (child == 0) _exit(0);
    CHECK(status_of(child) == 0);
    UNDISTURBED(CHECK(!posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ)));
    CHECK(status_of(child) == 0);
}

int main(void) {
    CHECK(!fetestexcept(FE_ALL_EXCEPT));
    // Its first output makes stdio ask whether this is a terminal, which sets errno.
    puts("start");
    fesetround(FE_UPWARD);
    call_hooks();
    feenableexcept(FE_ALL_EXCEPT);
    call_hooks();
    return leave_sentinel();
}
