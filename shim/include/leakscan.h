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

/* Not for callers. Where a function of the shim's is kept, once it has been looked up: a weak
 * reference would stay null in non-PIE programs. `function` holds the slot's own address if there
 * was no shim. `leakscan attach` finds the slot by its tag, and fills it in. */
struct leakscan_slot {
    char tag[32];
    void *function;
};

static __inline__ void leakscan_call_shim(struct leakscan_slot *slot, const char *name, const char *argument) {
    void *found = __atomic_load_n(&slot->function, __ATOMIC_RELAXED);
    if (!found) {
        found = dlsym(0 /* RTLD_DEFAULT, which needs _GNU_SOURCE */, name);
        if (!found) {
            dlerror();
            found = slot;
        }
        __atomic_store_n(&slot->function, found, __ATOMIC_RELAXED);
    }
    if (found != slot) {
        void (*function)(const char *);
        __builtin_memcpy(&function, &found, sizeof function);
        function(argument);
    }
}

/* Begins an epoch. The label may be NULL. */
static __inline__ void leakscan_epoch(const char *label) {
    static struct leakscan_slot slot = {"\177slot:leakscan_epoch", 0};
    leakscan_call_shim(&slot, "leakscan_epoch", label);
}

/* Counts a unit of work that is done, and never waits. The unit is a word of up to 32 bytes, such as
 * "request". NULL means "step". Any thread may call it. So may a signal handler, but for the first
 * call in each source file, which uses dlsym. */
static __inline__ void leakscan_step(const char *unit) {
    static struct leakscan_slot slot = {"\177slot:leakscan_step", 0};
    leakscan_call_shim(&slot, "leakscan_step", unit);
}

#endif
