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

// The entries from `begin` to `end` that are in the tie group of the entry `at`.
__device__ inline Share group_of(const int* tie_start, long long begin, long long end, long long at) {
    const int start = tie_start[at], own = int(at - begin);
    return {begin + partition_point(tie_start + begin, 0, own, [=](int other) { return other < start; }),
            begin + partition_point(tie_start + begin, own, int(end - begin), [=](int other) { return other <= start; })};
}

// The sum over a range of ranks, from two columns of a table of `Terms.totals_by_rank`.
__device__ inline double sum_between(const double* totals, long long start, long long stop) {
    return (totals[4 * stop] - totals[4 * start]) + (totals[4 * stop + 1] - totals[4 * start + 1]);
}

// `grades` is null where all are 1, and `tie_start` where ties are not averaged. `last_step` is 0
// where all queries share one limit.
extern "C" __global__ void sum_entries(const long long* offsets, const int* ranks, const int* order,
                                       const double* grades, double lowest, const int* tie_start,
                                       const int* tie_size, const double* weights, const double* totals,
                                       const double* last, long long last_step, long long factor,
                                       double only, double* sums) {
    const double limit = last[blockIdx.x * last_step];
    const long long begin = offsets[blockIdx.x], end = end_within(tie_start ? tie_start : ranks, offsets, limit);
    const bool reads_grades = factor == GRADE || factor == GRADES_SO_FAR;
    Share own = share_of(begin, end);
    if (tie_start && grades && factor >= HITS) {
        // A tie group's credit must be added up, so all of the group goes to one thread.
        if (own.low < end && tie_size[own.low] > 1) own.low = group_of(tie_start, begin, end, own.low).low;
        if (own.high < end && tie_size[own.high] > 1) own.high = group_of(tie_start, begin, end, own.high).low;
    }
    double sum = 0, running = 0, weight_sum = 0;
    // Of the last tie group met: its first rank, the credit before it and within it, its mean
    // weight, and the weight of each unit of credit that others in it have.
    int start = 0;
    double before = 0, within = 0, mean = 0, per_other = 0;
    for (long long at = own.low; at < own.high; ++at) {
        const double grade = grades ? grades[order[at]] : 1;
        if (grade < lowest) continue;
        double term = reads_grades ? grade : 1;
        running += term;
        if (only != 0 && grade != only) continue;
        if (factor == EXPONENTIAL) term = grade < 1 ? expm1(grade * log(2.0)) : exp2(grade) - 1;
        const int size = tie_start ? tie_size[at] : 1;
        if (size == 1) {
            sum += weights[ranks[at]] * (factor >= HITS ? running : term);
            weight_sum += weights[ranks[at]];
            continue;
        }
        if (tie_start[at] != start) {
            start = tie_start[at];
            const long long stop = (long long)min(double(start) + size, limit + 1);
            const double weight = sum_between(totals, start, stop);
            mean = weight / size;
            if (factor >= HITS) {
                per_other = (sum_between(totals + 2, start, stop) - start * weight) / (size * (size - 1.0));
                const Share group = group_of(tie_start, max(begin, at - size + 1), min(end, at + size), at);
                before = grades ? running : running - double(at + 1 - group.low);
                within = grades ? 0 : double(group.high - group.low);
                for (long long member = group.low; grades && member < group.high; ++member) {
                    const double other = grades[order[member]];
                    const double credit = other < lowest ? 0 : reads_grades ? other : 1;
                    within += credit;
                    if (member <= at) before -= credit;
                }
            }
        }
        sum += factor >= HITS ? (before + term) * mean + (within - term) * per_other : term * mean;
        weight_sum += mean;
    }
    if (factor >= HITS) {
        // What the earlier threads ran up to adds to every factor of this one.
        sum += weight_sum * (block_total(running) - running);
        __syncthreads();
    }
    sum = block_total(sum);
    if (threadIdx.x == blockDim.x - 1) sums[blockIdx.x] = sum;
}

// Writes the rank of each query's first or last entry, or `least` if that is more. If `least` is
// null, it writes three arrays instead: the first rank, the size and the entries of that entry's tie group.
extern "C" __global__ void end_ranks(const long long* offsets, const int* ranks, const int* order,
                                     const double* grades, double lowest, const int* tie_start,
                                     const int* tie_size, long long is_last, const double* least,
                                     long long least_step, long long queries, double* ends) {
    const long long begin = offsets[blockIdx.x], end = offsets[blockIdx.x + 1];
    const Share own = share_of(begin, end);
    long long entry = -1;
    for (long long step = own.low; step < own.high && entry < 0; ++step) {
        const long long at = is_last ? begin + end - 1 - step : step;
        if ((grades ? grades[order[at]] : 1) >= lowest) entry = at;
    }
    // The first thread to have found one answers, or else the last of all.
    const bool has_entry = entry >= 0;
    const double finders = block_total(has_entry);
    if (has_entry ? finders != 1 : finders != 0 || threadIdx.x != blockDim.x - 1) return;
    if (least) {
        ends[blockIdx.x] = max(has_entry ? double(ranks[entry]) : 0.0, least[blockIdx.x * least_step]);
        return;
    }
    long long count = 0;
    if (has_entry) {
        const Share group = group_of(tie_start, begin, end, entry);
        count = group.high - group.low;
        for (long long member = group.low; grades && lowest > 0 && member < group.high; ++member) {
            count -= grades[order[member]] < lowest;
        }
    }
    ends[blockIdx.x] = has_entry ? tie_start[entry] : 0;
    ends[queries + blockIdx.x] = has_entry ? tie_size[entry] : 0;
    ends[2 * queries + blockIdx.x] = double(count);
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
