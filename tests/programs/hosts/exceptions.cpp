// Exceptions, longjmp and cancellation pass through and around the hooks.
#include "host.h"

#include <csetjmp>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

static int handled, unwound;
static std::jmp_buf landing;

struct Guard {
    ~Guard() { churn(1), unwound++; }
};

KEEP_FRAME static void fail(int depth) {
    Guard guard;
    if (depth == 0) throw std::runtime_error(std::string(100, 'x'));
    fail(depth - 1);
}

KEEP_FRAME static void jump(int depth) {
    churn(1);
    if (depth == 0) std::longjmp(landing, 1);
    if (depth > 0) jump(depth - 1);
}

static void *cancelled(void *) {
    Guard guard;
    for (;;) churn(10), (void)!write(1, "", 0);
}

static void *leaving(void *) {
    Guard guard;
    pthread_exit(&unwound);
}

int main() {
    volatile size_t huge = SIZE_MAX / 4;
    std::set_new_handler([] {
        churn(3);
        if (++handled % 2 == 0) throw std::bad_alloc();
    });
    for (volatile int round = 0; round < 100; round++) {
        try {
            opaque(operator new(huge));
            CHECK(false);
        } catch (const std::bad_alloc &) {
        }
        CHECK(opaque(new (std::nothrow) char[huge]) == nullptr);
        try {
            fail(round % 20);
        } catch (const std::runtime_error &) {
        }
        if (!setjmp(landing)) jump(round % 20);
    }
    pthread_t thread;
    void *result;
    for (int round = 0; round < 20; round++) {
        pthread_create(&thread, nullptr, cancelled, nullptr);
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
        pthread_create(&thread, nullptr, leaving, nullptr);
        CHECK(pthread_join(thread, &result) == 0 && result == &unwound);
    }
    printf("%d handled, %d unwound\n", handled, unwound);
    return leave_sentinel();
}
