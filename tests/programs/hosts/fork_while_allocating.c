// Children and grandchildren allocate, start threads and free what they inherited.
#include "host.h"

static void *in_thread(void *unused) {
    churn(20);
    return unused;
}

static void in_handler(void) { churn(2); }

int main(void) {
    pthread_atfork(in_handler, in_handler, in_handler);
    start_crowd(3, allocate_a_while);
    for (int round = 0; round < 24; round++) {
        void *inherited = opaque(malloc(100));
        pid_t child = fork();
        free(inherited);
        if (child == 0) {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
            if (round % 8 == 0) {
                pid_t grandchild = fork();
                churn(20);
                if (grandchild == 0) exit(3);
                CHECK(status_of(grandchild) == 3);
            }
            _exit(round);
        }
        CHECK(status_of(child) == round);
    }
    stop_crowd();
    return leave_sentinel();
}
