// Keeps blocks in the frames and thread-local variables of a thread that sleeps and of one that does not.
#include <leakscan.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum { EPOCHS = 12 };

struct node {
    struct node *next;
    char payload[100000 - 8];
};

// Many pages, which lie between a thread's descriptor and the top of its stack.
__thread char t_padding[300000];
__thread struct node *t_kept;
static sem_t asked, done;

__attribute__((noipa)) static struct node *link_to(struct node *node, struct node *next) {
    memset(node, 1, sizeof *node);
    node->next = next;
    return node;
}

__attribute__((noipa)) static void *work(void *unused) {
    struct node *volatile results = NULL;
    while (sem_wait(&asked) == 0) {
        results = link_to(malloc(sizeof(struct node)), results);  // sleeping thread's frame
        t_kept = link_to(malloc(sizeof(struct node)), t_kept);  // thread-local
        sem_post(&done);
    }
    return unused;
}

__attribute__((noipa)) static struct node *inner(struct node *next) {
    struct node *volatile node = link_to(malloc(sizeof(struct node)), next);  // main thread's frame
    return node;
}

__attribute__((noipa)) static struct node *outer(struct node *next) {
    struct node *volatile node = inner(next);
    return node;
}

int main(void) {
    struct node *volatile history = NULL;
    pthread_t thread;
    sem_init(&asked, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, work, NULL);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        leakscan_epoch(NULL);
        history = outer(history);
        sem_post(&asked);
        sem_wait(&done);
    }
    leakscan_epoch(NULL);
}
