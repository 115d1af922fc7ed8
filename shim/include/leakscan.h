/* Marks epochs and counts steps for leakscan. Needs no library but libdl, and does nothing when the
 * shim is absent.
 *
 *     for (int epoch = 0; epoch < epochs; epoch++) {
 *         leakscan_epoch("train");
 *         for (int batch = 0; batch < batches; batch++) {
 *             ...
 *             leakscan_step("batch");
 *         }
 *     }
 */
#ifndef LEAKSCAN_H
#define LEAKSCAN_H

#include <dlfcn.h>

/* Not for callers. Calls a function of the shim's, which is looked up because a weak reference stays
 * null in non-PIE programs. The cache holds its own address once the shim is known to be absent. */
static __inline__ void leakscan_call_shim(void **cache, const char *name, const char *argument) {
    void *found = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!found) {
        found = dlsym(0 /* RTLD_DEFAULT, which needs _GNU_SOURCE */, name);
        if (!found) {
            dlerror();
            found = cache;
        }
        __atomic_store_n(cache, found, __ATOMIC_RELAXED);
    }
    if (found != cache) {
        void (*function)(const char *);
        __builtin_memcpy(&function, &found, sizeof function);
        function(argument);
    }
}

/* Begins an epoch. The label may be NULL. */
static __inline__ void leakscan_epoch(const char *label) {
    static void *cache;
    leakscan_call_shim(&cache, "leakscan_epoch", label);
}

/* Counts a unit of work that is done, and never waits. The unit is a word of up to 32 bytes, such as
 * "request". NULL means "step". Any thread may call it. So may a signal handler, but for the first
 * call in each source file, which uses dlsym. */
static __inline__ void leakscan_step(const char *unit) {
    static void *cache;
    leakscan_call_shim(&cache, "leakscan_step", unit);
}

#endif
