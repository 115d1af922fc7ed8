// Libraries come and go at the same addresses, while others allocate, list modules and fork.
#include "host.h"

#include <dlfcn.h>
#include <link.h>

static void use(const char *name, int flags) {
    void *library = dlopen(name, flags);
    CHECK(library);
    void *(*allocate)(void) = dlsym(library, "plugin_allocate");
    void (*release)(void *) = dlsym(library, "plugin_free");
    // With RTLD_DEEPBIND, the shim sees only one half of each pair.
    free(allocate());
    release(opaque(malloc(200)));
    CHECK(dlclose(library) == 0);
}

static void use_second(void) { use("libsecond.so", RTLD_LAZY), usleep(100); }

static int visit(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)module, (void)size, (void)unused;
    churn(2);
    return 0;
}

static void list_modules(void) { dl_iterate_phdr(visit, NULL), usleep(100); }

int main(void) {
    start_crowd(2, use_second);
    start_crowd(1, list_modules);
    start_crowd(1, allocate_a_while);
    for (int round = 0; round < 120; round++) {
        // Found through this program's $ORIGIN, which a wrapper of dlopen would hide.
        use("libfirst.so", round % 2 ? RTLD_NOW : RTLD_NOW | RTLD_DEEPBIND);
        if (round % 10 == 0) {
            pid_t child = fork();
            if (child == 0) churn(50), _exit(0);
            CHECK(status_of(child) == 0);
        }
    }
    stop_crowd();
    void *apart = dlmopen(LM_ID_NEWLM, "libfirst.so", RTLD_NOW);
    CHECK(apart && dlclose(apart) == 0);
    CHECK(!dlopen("libmissing.so", RTLD_NOW));
    churn(50);
    puts(dlerror());
    return leave_sentinel();
}
