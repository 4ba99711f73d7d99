// What the kernels share: binary search, and running totals across a block's threads.
//
// Every kernel parameter is a pointer, a long long or a double, which is how CuPy passes Python's
// numbers.
#ifndef RETREVAL_COMMON_CUH
#define RETREVAL_COMMON_CUH

constexpr int MAX_THREADS = 1024;

// The base-2 logarithm of a positive number, rounded down.
__device__ inline int log2_of(unsigned number) { return 31 - __clz(number); }

// The first position in [begin, end) whose value is not `ahead`, where all that are come first.
template <typename Value, typename Predicate>
__device__ int partition_point(const Value* values, int begin, int end, Predicate ahead) {
    int size = end - begin;
    if (size <= 0) return begin;
    // The number of steps depends on the size alone, so threads on one list stay together.
#pragma unroll 1
    while (size > 1) {
        const int half = size >> 1;
        begin += ahead(values[begin + half]) ? half : 0;
        size -= half;
    }
    return begin + ahead(values[begin]);
}

// The sum of `value` over this thread and the earlier ones of its team, in a fixed order. A team has
// `lanes` threads, `stride` apart. All of a block's threads must call it; `cells` holds two a thread.
template <typename Number>
__device__ Number running_total(Number value, Number* cells, int lane, int lanes, int stride) {
    // The rounds take turns with the two halves, so one may write while the last is still read.
    int half = 0;
#pragma unroll 1
    for (int reach = 1; reach < lanes; reach *= 2, half = blockDim.x - half) {
        cells[half + threadIdx.x] = value;
        __syncthreads();
        if (lane >= reach) value += cells[half + threadIdx.x - reach * stride];
    }
    return value;
}

#endif
