// Two lines leak through one constructor, which is the innermost line of the user's for both.

#include <vector>

#include "leakscan.h"

struct Tensor {
    explicit Tensor(size_t size) : values(size, 1.0f) {}  // constructor
    std::vector<float> values;
};

Tensor *volatile kept;

void forward() {
    kept = new Tensor(1 << 18);  // forward
}

void get_output() {
    kept = new Tensor(1 << 17);  // output
}

int main() {
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(nullptr);
        forward();
        get_output();
    }
}
