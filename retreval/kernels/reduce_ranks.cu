// The reductions of a ranking, one block a query. `ranking/reductions.py` says what they mean.
//
// Each thread takes an equal run of the query's entries, and sums follow in a fixed order, so a
// query's value depends on no other query. Shared memory: two doubles a thread.
#include "common.cuh"

constexpr int GRADE = 1, EXPONENTIAL = 2, HITS = 3, GRADES_SO_FAR = 4;  // factors; 0 is for 1

struct Share {
    long long low, high;
};

__device__ inline Share share_of(long long begin, long long end) {
    const long long size = (end - begin + blockDim.x - 1) / blockDim.x;
    return {min(begin + threadIdx.x * size, end), min(begin + (threadIdx.x + 1) * size, end)};
}

// The end of the query's entries whose value, which ascends, is at most `limit`.
__device__ inline long long end_within(const int* values, const long long* offsets, double limit) {
    const long long begin = offsets[blockIdx.x];
    const int size = int(offsets[blockIdx.x + 1] - begin);
    return begin + partition_point(values + begin, 0, size, [=](int value) { return value <= limit; });
}

__device__ inline double block_total(double value) {
    extern __shared__ unsigned long long shared_memory[];
    return running_total(value, reinterpret_cast<double*>(shared_memory), threadIdx.x, blockDim.x, 1);
}

// `grades` is null where all are 1. `last_step` is 0 where all queries share one limit.
extern "C" __global__ void sum_entries(const long long* offsets, const int* ranks, const int* order,
                                       const double* grades, double lowest, const double* weights,
                                       const double* last, long long last_step, long long factor,
                                       double only, double* sums) {
    const Share own = share_of(offsets[blockIdx.x], end_within(ranks, offsets, last[blockIdx.x * last_step]));
    double sum = 0, running = 0, weight_sum = 0;
    for (long long at = own.low; at < own.high; ++at) {
        const double grade = grades ? grades[order[at]] : 1;
        if (grade < lowest) continue;
        double term = factor == GRADE || factor == GRADES_SO_FAR ? grade : 1;
        running += term;
        if (only != 0 && grade != only) continue;
        if (factor == EXPONENTIAL) term = grade < 1 ? expm1(grade * log(2.0)) : exp2(grade) - 1;
        sum += weights[ranks[at]] * (factor >= HITS ? running : term);
        weight_sum += weights[ranks[at]];
    }
    if (factor >= HITS) {
        // What the earlier threads ran up to adds to every factor of this one.
        sum += weight_sum * (block_total(running) - running);
        __syncthreads();
    }
    sum = block_total(sum);
    if (threadIdx.x == blockDim.x - 1) sums[blockIdx.x] = sum;
}

extern "C" __global__ void end_ranks(const long long* offsets, const int* ranks, const int* order,
                                     const double* grades, double lowest, long long is_last,
                                     const double* least, long long least_step, double* found) {
    const long long begin = offsets[blockIdx.x], end = offsets[blockIdx.x + 1];
    const Share own = share_of(begin, end);
    int rank = 0;
    for (long long step = own.low; step < own.high && !rank; ++step) {
        const long long at = is_last ? begin + end - 1 - step : step;
        if ((grades ? grades[order[at]] : 1) >= lowest) rank = ranks[at];
    }
    // The first thread to have found one answers, or else the last of all.
    const double finders = block_total(rank != 0);
    if (rank ? finders == 1 : finders == 0 && threadIdx.x == blockDim.x - 1) {
        found[blockIdx.x] = max(double(rank), least[blockIdx.x * least_step]);
    }
}

extern "C" __global__ void count_tied(const long long* offsets, const int* tie_start,
                                      const int* tie_size, const double* last, long long last_step,
                                      long long queries, double* counts) {
    const long long begin = offsets[blockIdx.x], end = end_within(tie_start, offsets, last[blockIdx.x * last_step]);
    double tied = 0;
    for (long long at = begin + threadIdx.x; at < end; at += blockDim.x) tied += tie_size[at] > 1;
    tied = block_total(tied);
    if (threadIdx.x == blockDim.x - 1) {
        counts[blockIdx.x] = double(end - begin);
        counts[queries + blockIdx.x] = tied;
    }
}
