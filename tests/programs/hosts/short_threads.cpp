// Thousands of threads with small stacks, which allocate until after their thread-locals are gone.
#include "host.h"

#include <limits.h>

static pthread_key_t key;
static int destroyed;

struct Local {
    void *block = opaque(malloc(40));
    ~Local() { free(block), churn(2); }
};

// It sets its value again, and so runs in every round of destructors.
static void destroy(void *value) {
    churn(1);
    __atomic_add_fetch(&destroyed, 1, __ATOMIC_RELAXED);
    pthread_setspecific(key, value);
}

static void *work(void *bytes) {
    static thread_local Local local;
    memset(opaque(alloca((size_t)bytes)), 1, (size_t)bytes);
    pthread_setspecific(key, local.block);
    churn(3);
    return bytes;
}

static void run(int waves, size_t stack, size_t used) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK(pthread_attr_setstacksize(&small, stack) == 0);
    for (pthread_t threads[50]; waves--;) {
        for (auto &thread : threads) CHECK(pthread_create(&thread, &small, work, (void *)used) == 0);
        for (auto thread : threads) pthread_join(thread, nullptr);
    }
}

int main() {
    pthread_key_create(&key, destroy);
    run(40, 32 << 10, 16 << 10);
    run(1, PTHREAD_STACK_MIN, 1 << 10);
    printf("%d destructors\n", destroyed);
    return leave_sentinel();
}
