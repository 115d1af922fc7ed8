// Adds to a holder some lines after it allocates.
#include <map>
#include <memory>
#include <vector>

#include "leakscan.h"

struct Frame {
    char pixels[100'000] = {1};
};
struct Cache {
    std::map<int, std::unique_ptr<Frame>> frames;
};
std::vector<Frame *> g_history;
Cache g_cache;

__attribute__((noinline)) Frame *decode() {
    return new Frame;  // global
}

int main() {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(nullptr);
        Frame *frame = decode();
        /* g_history.push_back(frame); */
        if (frame->pixels[0]) {
            g_history.push_back(frame);  // adds global
        }
        auto owned = std::make_unique<Frame>();    // member
        g_cache.frames[epoch] = std::move(owned);  // adds member
    }
}
