// Allocates on the way down 50,000 frames, and leaves its sentinel at the bottom.
#include "host.h"

KEEP_FRAME static int descend(int depth) {
    if (depth % 100 == 0) churn(1);
    return depth == 0 ? leave_sentinel() : descend(depth - 1) + 1;
}

int main(void) { printf("%d\n", descend(50000)); }
