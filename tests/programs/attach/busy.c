// busy KIND... [PLUGIN]: does each of these on a thread of its own, the first on the main one, until SIGTERM.
// It checks all that an attach could disturb: registers, errno, signals, and the results of calls that wait.
#include <dlfcn.h>
#include <fenv.h>
#include <link.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

#include "../hosts/host.h"

static const char *plugin;
static int never_ready[2];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

KEEP_FRAME static double compute(void) {
    typedef double Vector __attribute__((vector_size(32)));
    Vector sum = {0}, step = {1, 2, 3, 4};
    long double slow = 0;
    for (int round = 0; round < 200000; round++) {
        sum = sum * 0.999 + step;
        slow = slow * 0.999L + 1;
    }
    return sum[0] + sum[1] * 3 + sum[2] * 5 + sum[3] * 7 + (double)slow;
}

static void registers(void) {
    fesetround(FE_UPWARD);
    errno = 4242;
    double first = compute();
    CHECK(compute() == first && *(volatile int *)&errno == 4242 && fegetround() == FE_UPWARD);
}

static void allocating(void) { churn(1000); }

static void forking(void) {
    pid_t child = fork();
    if (child == 0) {
        churn(10);
        _exit(getenv("CHILD_LOADS") && !dlopen(NULL, RTLD_NOW) ? 8 : 7);
    }
    CHECK(status_of(child) == 7);
    usleep(1000);
}

static void loading(void) {
    void *library = dlopen(plugin, RTLD_NOW);
    CHECK(library);
    free(((void *(*)(void))dlsym(library, "plugin_allocate"))());
    CHECK(dlclose(library) == 0);
    usleep(100);
}

static void messages(void) {
    CHECK(!dlopen("/no/such/library.so", RTLD_NOW));
    usleep(2000);
    const char *message = dlerror();
    usleep(2000);
    CHECK(message && strstr(message, "/no/such/library.so") && !dlerror());
}

static void identities(void) { CHECK(seteuid(geteuid()) == 0); }

// One thread lists the libraries under the loader's lock, and there waits for a mutex that another holds.
static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER;

static void holding(void) {
    pthread_mutex_lock(&busy);
    usleep(300);
    pthread_mutex_unlock(&busy);
    usleep(100);
}

static int wait_for_holder(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)library, (void)size, (void)unused;
    pthread_mutex_lock(&busy);
    return !pthread_mutex_unlock(&busy);
}

static void listing(void) {
    dl_iterate_phdr(wait_for_holder, NULL);
    usleep(100);
}

static void reading(void) { CHECK(read(never_ready[0], &(char){0}, 1) == -2); }

static void polling(void) { CHECK(poll(&(struct pollfd){never_ready[0], POLLIN, 0}, 1, 300) == 0); }

static void epolling(void) {
    int set = epoll_create1(0);
    CHECK(epoll_wait(set, &(struct epoll_event){0}, 1, 300) == 0 && close(set) == 0);
}

static void sleeping(void) {
    double began = now();
    CHECK(usleep(300000) == 0 && now() - began >= 0.3);
}

static void receiving(void) {
    setsockopt(never_ready[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 300000}, sizeof(struct timeval));
    CHECK(recv(never_ready[1], &(char){0}, 1, 0) == -1 && errno == EAGAIN);
}

static void semaphore(void) {
    sem_t empty;
    sem_init(&empty, 0, 0);
    CHECK(sem_timedwait(&empty, &(struct timespec){time(NULL) + 2, 0}) == -1 && errno == ETIMEDOUT);
}

static void ignore(int signal) { (void)signal; }

// The handler must run inside the wait and end it, and the mask must be as it was afterwards.
static void signalled(void) {
    sigset_t alarm_only, others, after;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_SETMASK, &alarm_only, NULL);
    sigemptyset(&others);
    ualarm(3000, 0);
    CHECK(sigsuspend(&others) == -1 && errno == EINTR);
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    CHECK(sigismember(&after, SIGALRM) && !sigismember(&after, SIGTERM));
}

static void end(int signal) {
    (void)signal;
    _exit(write(1, "done\n", 5) != 5);
}

#define KIND(name) {#name, name}
static const struct {
    const char *name;
    void (*step)(void);
} KINDS[] = {KIND(registers), KIND(allocating), KIND(forking),   KIND(loading),   KIND(reading),  KIND(polling),
             KIND(epolling),  KIND(sleeping),   KIND(receiving), KIND(semaphore), KIND(signalled), KIND(messages),
             KIND(identities), KIND(holding),   KIND(listing)};

int main(int count, char **words) {
    void (*first)(void) = NULL;
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm_only, NULL);
    signal(SIGALRM, ignore);
    signal(SIGTERM, end);
    plugin = words[count - 1];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, never_ready) == 0);
    for (int word = 1; word < count; word++) {
        for (size_t kind = 0; kind < sizeof KINDS / sizeof *KINDS; kind++) {
            if (strcmp(words[word], KINDS[kind].name)) continue;
            if (first) CHECK(pthread_create(&(pthread_t){0}, NULL, repeat, KINDS[kind].step) == 0);
            first = first ?: KINDS[kind].step;
        }
    }
    CHECK(write(1, "ready\n", 6) == 6);
    repeat(first);
}
