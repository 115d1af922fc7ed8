// A training loop whose `forward` and `get_output` each return a tensor that nobody deletes.
// With --fixed, the caller takes ownership of both.
//
//   c++ -O2 -g -I shim/include examples/training_loop.cpp -o training_loop -ldl

#include <cstdio>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "leakscan.h"

constexpr int kEpochs = 12, kSteps = 20;
constexpr size_t kBatch = 64, kHidden = 256, kClasses = 100;

using Tensor = std::vector<float>;

class Model {
  public:
    Tensor *forward(float input) const {
        auto *hidden = new Tensor(kBatch * kHidden);  // grows most
        for (float &value : *hidden) value = weight_ * input;
        return hidden;
    }

    Tensor *get_output(const Tensor &hidden) const {
        auto *output = new Tensor(kBatch * kClasses);  // grows too
        for (size_t i = 0; i < output->size(); i++) (*output)[i] = hidden[i / kClasses * kHidden];
        return output;
    }

    void learn(const Tensor &output, float target) {
        float sum = std::accumulate(output.begin(), output.end(), 0.0f);
        weight_ += 0.1f * (target - sum / output.size());
    }

    float weight() const { return weight_; }

  private:
    float weight_ = 0;
};

int main(int argc, char **argv) {
    const bool fixed = argc > 1 && std::string(argv[1]) == "--fixed";
    Model model;
    for (int epoch = 0; epoch < kEpochs; epoch++) {
        leakscan_epoch(nullptr);
        for (int step = 0; step < kSteps; step++) {
            Tensor *hidden = model.forward(1.0f);
            Tensor *output = model.get_output(*hidden);
            std::unique_ptr<Tensor> hidden_owner, output_owner;
            if (fixed) {
                hidden_owner.reset(hidden);
                output_owner.reset(output);
            }
            model.learn(*output, 3.0f);
        }
    }
    std::printf("weight %.2f\n", model.weight());
}
