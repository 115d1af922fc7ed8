/* Marks epochs for leakscan. Needs no library but libdl, and does nothing when the shim is absent.
 *
 *     for (int epoch = 0; epoch < epochs; epoch++) {
 *         leakscan_epoch("train");
 *         ...
 *     }
 */
#ifndef LEAKSCAN_H
#define LEAKSCAN_H

#include <dlfcn.h>

/* Begins an epoch. The label may be NULL.
 * The shim's function is looked up, because a weak reference stays null in non-PIE programs. */
static __inline__ void leakscan_epoch(const char *label) {
    typedef void (*marker)(const char *);
    static void *cached; /* its own address once the shim is known to be absent */
    void *found = __atomic_load_n(&cached, __ATOMIC_RELAXED);
    if (!found) {
        found = dlsym(0 /* RTLD_DEFAULT, which needs _GNU_SOURCE */, "leakscan_epoch");
        if (!found) {
            dlerror();
            found = &cached;
        }
        __atomic_store_n(&cached, found, __ATOMIC_RELAXED);
    }
    if (found != &cached) {
        marker mark;
        __builtin_memcpy(&mark, &found, sizeof mark);
        mark(label);
    }
}

#endif
