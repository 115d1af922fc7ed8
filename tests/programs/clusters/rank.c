/* One rank of a job. Each leaks 256 KiB an epoch, and rank 1 leaks 4 MiB more. */
#include <leakscan.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static void use(void *block, size_t size) {
    memset(block, 1, size);
    __asm__ volatile("" : : "r"(block) : "memory");
}

int main(int count, char **arguments) {
    int rank;
#ifdef WITH_MPI
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#else
    rank = atoi(getenv("SLURM_PROCID"));
#endif
    for (int epoch = 0; epoch < 10; epoch++) {
        leakscan_epoch(NULL);
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
        use(malloc(256 << 10), 256 << 10);               // every rank
        if (rank == 1) use(malloc(4 << 20), 4 << 20);    // one rank
#ifdef WITH_MPI
        MPI_Barrier(MPI_COMM_WORLD);
#endif
    }
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
