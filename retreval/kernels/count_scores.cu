// Stage 2 of the count ranker: read every score once, and count it in a bin of its query.
//
// A block takes a tile: `width` neighbouring queries by `span` items. Its threads lie along
// whichever axis is closer in memory, so that rows and columns are both read coalesced.
#include "common.cuh"

constexpr int NO_BIN = -1;
constexpr int BATCH = 4;  // scores that a thread loads and places together, to overlap their waits

// first_at_least for a batch of keys at once. `begin` is less than `end`.
template <typename Key>
__device__ void place_batch(const Key (&batch)[BATCH], const Key* keys, int begin, int end,
                            int (&places)[BATCH]) {
#pragma unroll
    for (int slot = 0; slot < BATCH; ++slot) places[slot] = begin;
    for (int size = end - begin; size > 1; size -= size >> 1) {
#pragma unroll
        for (int slot = 0; slot < BATCH; ++slot) {
            const int middle = places[slot] + (size >> 1);
            if (keys[middle] < batch[slot]) places[slot] = middle;
        }
    }
#pragma unroll
    for (int slot = 0; slot < BATCH; ++slot) places[slot] += keys[places[slot]] < batch[slot];
}

// The bin of a score, from the first probe that it does not rank behind. Scores that rank behind
// all of them change no rank, and have none.
template <typename Key>
__device__ int bin_of(Key key, int item, int first, const Key* keys, const int* items, int end) {
    if (first == end) return NO_BIN;
    if (keys[first] != key) return first * BINS_PER_PROBE + BETTER;
    const int after_tie = end_of_tie(keys, first, end);
    const int next = first_at_least(items, first, after_tie, item);
    return next < after_tie ? next * BINS_PER_PROBE + TIED_UP_TO
                            : (next - 1) * BINS_PER_PROBE + TIED_AFTER;
}

struct GlobalBins {
    unsigned* counts;

    __device__ void add(int bin, unsigned count) const { atomicAdd(counts + bin, count); }
};

// Two bins a word, so that more queries fit. A span has fewer than 2^16 items, so none overflows.
struct SharedBins {
    unsigned* words;

    __device__ void add(int bin, unsigned count) const {
        atomicAdd(words + (bin >> 1), count << (bin & 1) * 16);
    }
    __device__ unsigned count(int bin) const { return words[bin >> 1] >> (bin & 1) * 16 & 0xffff; }
};

// One thread's share of a tile: every `step`th item of one query, from `item` up to `stop`.
template <typename Key>
struct Walk {
    const Key* scores;
    long long item_stride;
    Encoding<Key> encoding;
    unsigned item, stop, step;
    int begin, end;  // the query's probes, counted from the tile's first

    // Returns the first item whose score is NaN, or `stop`.
    template <typename Bins>
    __device__ unsigned count_into(Bins bins, const Key* keys, const int* items) const {
        unsigned first_nan = stop;
        // Few probes or heavy ties send most scores to one bin. Adding a streak at once keeps
        // the threads from queueing at that bin.
        int streak_bin = NO_BIN;
        unsigned streak = 0;
        for (unsigned first = item; first < stop; first += BATCH * step) {
            Key batch[BATCH];
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                const unsigned at = first + slot * step;
                batch[slot] = at < stop ? scores[at * item_stride] : 0;
            }
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                if (encoding.is_nan(batch[slot])) first_nan = min(first_nan, first + slot * step);
                batch[slot] = encoding.key(batch[slot]);
            }
            if (begin == end) continue;

            int places[BATCH];
            place_batch(batch, keys, begin, end, places);
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                const unsigned at = first + slot * step;
                if (at >= stop) break;
                const int bin = bin_of(batch[slot], at, places[slot], keys, items, end);
                if (bin == NO_BIN) continue;
                if (bin != streak_bin) {
                    if (streak) bins.add(streak_bin, streak);
                    streak_bin = bin;
                    streak = 0;
                }
                ++streak;
            }
        }
        if (streak) bins.add(streak_bin, streak);
        return first_nan;
    }
};

// `counts` and `cells_from_nan` start at 0. The latter becomes the number of cells from the first
// NaN to the end, query by query. Shared memory: the keys and bins of `capacity` probes, which is
// a multiple of 4. A tile with more probes searches and counts in global memory.
template <typename Key>
__global__ void __launch_bounds__(MAX_THREADS)
count_scores(const Key* scores, long long query_stride, long long item_stride, long long infinity,
             long long flip, const long long* offsets, long long queries, long long length,
             long long width, long long span, long long across_queries, long long capacity,
             const Key* sorted_keys, const int* sorted_items, unsigned* counts,
             unsigned long long* cells_from_nan) {
    const int thread = threadIdx.x, threads = blockDim.x, lanes = threads / int(width);
    const unsigned tiles_across = unsigned(queries + width - 1) / unsigned(width);
    const long long first_query = blockIdx.x % tiles_across * width;
    const long long first_item = blockIdx.x / tiles_across * span;
    const int first_probe = offsets[first_query];
    const int probes = offsets[min(first_query + width, queries)] - first_probe;
    const Key* keys = sorted_keys + first_probe;
    const int* items = sorted_items + first_probe;
    const GlobalBins global_bins = {counts + first_probe * BINS_PER_PROBE};

    const long long query = first_query + (across_queries ? thread % int(width) : thread / lanes);
    const int lane = across_queries ? thread / int(width) : thread % lanes;
    Walk<Key> walk = {};  // past the last query it stays empty, and the thread only helps to copy
    if (query < queries) {
        walk = {scores + query * query_stride,
                item_stride,
                {Key(infinity), Key(flip)},
                unsigned(first_item + lane),
                unsigned(min(first_item + span, length)),
                unsigned(lanes),
                int(offsets[query] - first_probe),
                int(offsets[query + 1] - first_probe)};
    }

    unsigned first_nan;
    if (probes > capacity) {
        first_nan = walk.count_into(global_bins, keys, items);
    } else {
        extern __shared__ unsigned long long shared_memory[];
        Key* shared_keys = reinterpret_cast<Key*>(shared_memory);
        const SharedBins shared_bins = {reinterpret_cast<unsigned*>(shared_keys + capacity)};
        const int bins = probes * BINS_PER_PROBE;
        for (int probe = thread; probe < probes; probe += threads) shared_keys[probe] = keys[probe];
        for (int word = thread; 2 * word < bins; word += threads) shared_bins.words[word] = 0;
        __syncthreads();
        first_nan = walk.count_into(shared_bins, shared_keys, items);
        __syncthreads();
        for (int bin = thread; bin < bins; bin += threads) {
            if (const unsigned count = shared_bins.count(bin)) global_bins.add(bin, count);
        }
    }
    if (first_nan < walk.stop) {
        atomicMax(cells_from_nan, (unsigned long long)((queries - query) * length - first_nan));
    }
}

INSTANTIATE(count_scores)
