// Built with AddressSanitizer, which replaces the allocator and wants to be loaded first.
#include "host.h"

static void *lose(void *count) {
    for (intptr_t index = 0; index < (intptr_t)count; index++) opaque(malloc(24));
    return NULL;
}

int main(int argc, char **argv) {
    start_crowd(2, allocate_a_while);
    churn(2000);
    stop_crowd();
    pid_t child = fork();
    if (child == 0) churn(100), _exit(3);
    CHECK(status_of(child) == 3);
    if (argc > 1) {
        pthread_t thread;
        pthread_create(&thread, NULL, lose, (void *)atol(argv[1]));
        pthread_join(thread, NULL);
    }
    return leave_sentinel();
}
