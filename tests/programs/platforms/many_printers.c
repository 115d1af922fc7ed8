// Each epoch's line is printed in two pieces. Between them, hundreds of other threads print and end.
#include <pthread.h>
#include <stdio.h>

static void *print_line(void *unused) {
    fputs("a worker's line\n", stderr);
    return unused;
}

int main(void) {
    for (int epoch = 1; epoch <= 6; epoch++) {
        fputs("Epo", stdout);
        for (int index = 0; index < 300; index++) {
            pthread_t thread;
            if (pthread_create(&thread, NULL, print_line, NULL) || pthread_join(thread, NULL)) return 1;
        }
        printf("ch %d/6\n", epoch);
    }
}
