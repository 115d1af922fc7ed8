#include <leakscan.h>

int main(int argc, char **argv) {
    for (int epoch = 0; epoch < 8; epoch++) {
        leakscan_epoch(0);
        for (int i = 1; i < argc; i++) {
            void *plugin = dlopen(argv[i], RTLD_NOW);
            ((void (*)(void))dlsym(plugin, "work"))();
            dlclose(plugin);
        }
    }
}
