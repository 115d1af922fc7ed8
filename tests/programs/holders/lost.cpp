// Memory that C++ code can no longer reach, among stale pointers to it. It marks its epochs.
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "leakscan.h"

constexpr int kEpochs = 12, kSteps = 20;
constexpr size_t kBytes = 3000;

template <typename T> T *escape(T *pointer) {
    asm volatile("" : : "r"(pointer) : "memory");
    return pointer;
}

struct Connection {
    std::map<int, std::string> headers;
    std::function<void()> on_close;
};
struct Child;
struct Parent {
    std::vector<std::shared_ptr<Child>> children;
    char name[kBytes] = {1};
};
struct Child {
    std::shared_ptr<Parent> parent;
};
struct Observed {
    std::shared_ptr<Observed> self;
    char state[kBytes] = {1};
};
struct Request {
    virtual ~Request() = default;
    std::map<int, std::string> headers;
};
struct Queue {
    std::list<std::string> lines;
};

std::vector<std::weak_ptr<Observed>> g_observers;

__attribute__((noinline)) void callback_owns_its_connection() {
    auto connection = std::make_shared<Connection>();  // connection
    connection->on_close = [connection] { connection->headers.clear(); };
    connection->headers[0].resize(kBytes);  // connection's header
}

__attribute__((noinline)) void child_owns_its_parent() {
    std::shared_ptr<Parent> parent(new Parent);  // parent
    parent->children.push_back(std::make_shared<Child>(Child{parent}));
}

__attribute__((noinline)) void only_weak_pointers_lead_to_the_cycle() {
    auto observed = std::make_shared<Observed>();  // observed
    observed->self = observed;
    g_observers.push_back(observed);
}

__attribute__((noinline)) void containers_point_back_at_their_object() {
    Request *request = escape(new Request);                                // request
    for (int key = 0; key < 3; key++) request->headers[key].resize(kBytes);  // request's header
    Queue *queue = escape(new Queue);                                      // queue
    for (int line = 0; line < 3; line++) queue->lines.emplace_back(kBytes, 'x');  // queue's line
}

// The holders are freed together, so that their pointers stay in the thread's cache, the fast bins and the heap.
__attribute__((noinline)) void freed_holders_keep_their_pointers() {
    struct Holder {
        long links[4];
        char *data;
        long padding[8];
    } *holders[kSteps];
    for (Holder *&holder : holders) holder = escape(new Holder{{}, new char[kBytes]{1}, {}});  // behind freed
    for (Holder *holder : holders) delete holder;
}

// Its frame is far deeper than any later call, and so stays as it is.
__attribute__((noinline)) void dead_frame_keeps_its_pointers(int epoch) {
    char *blocks[1 << 15];
    for (int step = 0; step < kSteps; step++) blocks[epoch * kSteps + step] = new char[kBytes]{1};  // dead stack
    escape(blocks);
}

int main() {
    for (int epoch = 0; epoch < kEpochs; epoch++) {
        leakscan_epoch(nullptr);
        for (int step = 0; step < kSteps; step++) {
            callback_owns_its_connection();
            child_owns_its_parent();
            only_weak_pointers_lead_to_the_cycle();
            containers_point_back_at_their_object();
        }
        freed_holders_keep_their_pointers();
        dead_frame_keeps_its_pointers(epoch);
        std::thread([] {
            for (int step = 0; step < kSteps; step++) escape(new char[kBytes]{1});  // ended thread
        }).join();
        escape(new std::vector<char>(1 << 20, 1));  // own mapping
    }
}
