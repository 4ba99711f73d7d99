// Stage 1 of the count ranker: sort each query's probes by key, lower item first among equals.
//
// A merge sort with one thread a probe. Blocks take equal chunks of the flat list wherever the
// queries begin, so the work is even for one huge query and for a million tiny ones.
#include "common.cuh"

constexpr int FIRST_RUN = 16;  // up to here, comparing all pairs is quicker than merging

// Equal keys keep their order, and so their items stay ascending.
template <typename Key>
__device__ bool goes_ahead(Key other, Key key, bool other_is_earlier) {
    return other_is_earlier ? other <= key : other < key;
}

// How many keys of another sorted run, [low, high), go ahead of `key`.
template <typename Key>
__device__ int count_ahead(const Key* keys, int low, int high, Key key, bool run_is_earlier) {
    const auto ahead = [=](Key other) { return goes_ahead(other, key, run_is_earlier); };
    return partition_point(keys, low, high, ahead) - low;
}

// Reads the probes' scores and sorts them within each chunk, whose size is a power of two.
// Shared memory: two Keys a thread.
template <typename Key>
__global__ void __launch_bounds__(MAX_THREADS)
sort_chunks(const Key* scores, long long query_stride, long long item_stride, long long infinity,
            long long flip, const long long* offsets, long long queries, const int* items,
            long long probes, Key* sorted_keys, int* sorted_items) {
    extern __shared__ unsigned long long shared_memory[];
    Key* chunk = reinterpret_cast<Key*>(shared_memory);
    const int size = blockDim.x, start = blockIdx.x * size, probe = start + threadIdx.x;

    // Past the last probe, a thread has an empty query of its own, and so never moves.
    int at = threadIdx.x, begin = at, end = at, item = 0;
    Key key = 0;
    if (probe < probes) {
        item = items[probe];
        const Query query = query_of(probe, offsets, queries);
        const Encoding<Key> encoding = {Key(infinity), Key(flip)};
        key = encoding.key(scores[query.index * query_stride + item * item_stride]);
        begin = query.begin - start;
        end = min(query.end - start, size);
    }

    chunk[at] = key;
    __syncthreads();
    const int first = max(at & -FIRST_RUN, begin), stop = min((at | (FIRST_RUN - 1)) + 1, end);
    at = first;
    for (int other = first; other < stop; ++other) {
        at += goes_ahead(chunk[other], key, other < int(threadIdx.x));
    }

    // The rounds take turns with the two halves, so one may write while the last is still read.
    for (int run = FIRST_RUN, half = size; run < size; run *= 2, half = size - half) {
        chunk[half + at] = key;
        __syncthreads();
        const int sibling = (at ^ run) & -run;
        const int low = max(sibling, begin), high = min(sibling + run, end);
        const bool is_earlier = sibling < at;
        at += count_ahead(chunk + half, low, high, key, is_earlier);
        if (is_earlier) at -= max(high - low, 0);
    }
    if (probe < probes) {
        sorted_keys[start + at] = key;
        sorted_items[start + at] = item;
    }
}

// Merges sorted runs of size `run` into runs of size `merged`, for the queries that reach over
// several chunks, and copies the other queries. All three sizes are powers of two. A query's runs
// are counted from the start of the chunk in which it begins.
template <typename Key>
__global__ void __launch_bounds__(MAX_THREADS)
merge_runs(const Key* keys, const int* items, const long long* offsets, long long queries,
           long long probes, long long chunk, long long run, long long merged, Key* merged_keys,
           int* merged_items) {
    const int probe = blockIdx.x * blockDim.x + threadIdx.x;
    if (probe >= probes) return;
    const Key key = keys[probe];
    const Query query = query_of(probe, offsets, queries);
    const int origin = query.begin & -int(chunk);
    const int first = origin + ((probe - origin) & -int(merged));
    const int stop = min(first + int(merged), query.end);

    int at = max(first, query.begin);
    for (int start = first; start < stop; start += int(run)) {
        const int low = max(start, query.begin), high = min(start + int(run), stop);
        const bool is_own = low <= probe && probe < high;
        at += is_own ? probe - low : count_ahead(keys, low, high, key, low < probe);
    }
    merged_keys[at] = key;
    merged_items[at] = items[probe];
}

INSTANTIATE(sort_chunks)
INSTANTIATE(merge_runs)
