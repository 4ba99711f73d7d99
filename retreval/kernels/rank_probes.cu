// The count ranker: sort each query's probes, read every score once and count it between two of
// them, and add the counts up to ranks.
//
// A block takes a tile: `width` neighbouring queries by `span` items. Each query has a team of
// threads, which lie along whichever axis is closer in memory, so that reads are coalesced.
#include "common.cuh"

// Each sorted probe owns three bins. Read in order, a query's bins follow its ranking.
constexpr int BINS = 3;
constexpr int BETTER = 0;      // scores between the previous probe's and this one's
constexpr int TIED_UP_TO = 1;  // equal scores after the previous probe, this probe included
constexpr int TIED_AFTER = 2;  // equal scores after this probe, if it is the last of its tie
constexpr int NO_BIN = -1;

constexpr int BATCH = 4;  // scores that a thread loads and places together, to overlap their waits
constexpr int EVERY = 1, BEST = 2;  // a probe's marks
constexpr int SPILLED_BYTES = 24;   // a probe's workspace, with the widest key

// Turns a score's bits into a key: the smaller key ranks first, and equal scores share a key.
// Comparing floats instead would tie the denormals, because CuPy compiles with flush-to-zero.
template <typename Key>
struct Encoding {
    static constexpr Key SIGN = Key(Key(1) << (8 * sizeof(Key) - 1));
    Key infinity;  // the bits of +inf, or 0 if the scores are integers
    Key flip;      // the bits to invert: for signed integers, and for higher-is-better

    __device__ bool is_nan(Key bits) const { return infinity && Key(bits & ~SIGN) > infinity; }

    __device__ Key key(Key bits) const {
        if (infinity) bits = bits & SIGN ? Key(0 - bits) : Key(bits | SIGN);  // -0 meets +0
        return bits ^ flip;
    }
};

// One thread's view of its query. Past the last query it is empty, and only meets the barriers.
template <typename Key>
struct Query {
    const Key* scores;
    long long stride;
    Encoding<Key> encoding;
    const int* items;
    int probes, lane, lanes;
    // The workspace. Until the probes are sorted, the bins hold a second set of keys and slots.
    Key *keys, *other_keys;
    int *slots, *other_slots;  // a probe's place in `items`
    unsigned* bins;

    // A merge sort by key. It is stable, so equal keys stay in the order of their items.
    __device__ void sort(int longest) {
        for (long long run = 1; run < longest; run *= 2) swap_sets();  // so as to end in `keys`
        for (int at = lane; at < probes; at += lanes) {
            keys[at] = encoding.key(scores[items[at] * stride]);
            slots[at] = at;
        }
        for (long long size = 1; size < longest; size *= 2, swap_sets()) {
            __syncthreads();
            const int run = size;
            for (int at = lane; at < probes; at += lanes) {
                const Key key = keys[at];
                const int low = min((at ^ run) & -run, probes), high = low + min(run, probes - low);
                const bool follows = at & run;
                const auto ahead = [=](Key other) { return follows ? other <= key : other < key; };
                const int to = at - (at & run) + partition_point(keys, low, high, ahead) - low;
                other_keys[to] = key;
                other_slots[to] = slots[at];
            }
        }
    }

    __device__ void swap_sets() {
        Key* const spare_keys = keys;
        int* const spare_slots = slots;
        keys = other_keys, slots = other_slots;
        other_keys = spare_keys, other_slots = spare_slots;
    }

    // Most probes tie with no other, and need no search.
    __device__ int end_of_tie(int at) const {
        const Key key = keys[at];
        if (at + 1 == probes || keys[at + 1] != key) return at + 1;
        return partition_point(keys, at + 2, probes, [=](Key other) { return other <= key; });
    }

    __device__ int start_of_tie(int at) const {
        const Key key = keys[at];
        if (at == 0 || keys[at - 1] != key) return at;
        return partition_point(keys, 0, at, [=](Key other) { return other < key; });
    }

    // The bin of a score, from the first probe that it does not rank behind.
    __device__ int bin_of(Key key, int item, int first) const {
        if (keys[first] != key) return first * BINS + BETTER;
        const int stop = end_of_tie(first);
        const int* const own = items;
        const int next = partition_point(slots, first, stop, [=](int slot) { return own[slot] < item; });
        return next < stop ? next * BINS + TIED_UP_TO : (next - 1) * BINS + TIED_AFTER;
    }

    // Counts the items from `start` to `stop` that rank with or ahead of the `wanted` best probes.
    // Returns the first whose score is NaN, or `stop`.
    __device__ unsigned count(unsigned start, unsigned stop, int wanted) const {
        unsigned first_nan = stop;
        const Key edge = wanted ? keys[wanted - 1] : 0;
        // Few probes or heavy ties send most scores to one bin. Adding a streak at once keeps the
        // threads from queueing at that bin.
        int streak_bin = NO_BIN;
        unsigned streak = 0;
        const auto flush = [&] {
            if (streak) atomicAdd(bins + streak_bin, streak);
        };
        for (unsigned first = start + lane; first < stop; first += BATCH * lanes) {
            Key batch[BATCH];
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                const unsigned at = first + slot * lanes;
                batch[slot] = at < stop ? scores[at * stride] : 0;
            }
            bool any_counts = false;
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                if (encoding.is_nan(batch[slot])) first_nan = min(first_nan, first + slot * lanes);
                batch[slot] = encoding.key(batch[slot]);
                any_counts |= batch[slot] <= edge;
            }
            if (!wanted || !any_counts) continue;

            int places[BATCH] = {};
            for (int size = wanted; size > 1; size -= size >> 1) {
#pragma unroll
                for (int slot = 0; slot < BATCH; ++slot) {
                    const int middle = places[slot] + (size >> 1);
                    if (keys[middle] < batch[slot]) places[slot] = middle;
                }
            }
#pragma unroll
            for (int slot = 0; slot < BATCH; ++slot) {
                const unsigned at = first + slot * lanes;
                if (at >= stop || batch[slot] > edge) continue;
                const int bin = bin_of(batch[slot], at, places[slot] + (keys[places[slot]] < batch[slot]));
                if (bin != streak_bin) {
                    flush();
                    streak_bin = bin;
                    streak = 0;
                }
                ++streak;
            }
        }
        flush();
        return first_nan;
    }
};

// `results` holds the orders, ranks, tie starts and tie sizes of all probes, and then each query's
// NaN tail. Where a row has several spans, they start at 0 and each span adds its share.
//
// Query q has the scores from `scores + q * query_stride` on, or with `row_bounds`, those between two
// of them. `depths` and `marks` may be null too. Shared memory: two words a thread, four a query,
// and the workspace of `capacity` probes. A tile with more probes works in `spill`.
template <typename Key>
__global__ void __launch_bounds__(MAX_THREADS)
rank_probes(const Key* scores, long long query_stride, long long item_stride,
            const long long* row_bounds, long long infinity, long long flip, long long queries,
            long long length, const long long* offsets, const long long* starts, const int* items,
            const long long* depths, const unsigned char* marks, long long width, long long span,
            long long across_queries, long long capacity, unsigned char* spill, unsigned* results) {
    extern __shared__ unsigned long long shared_memory[];
    const int thread = threadIdx.x, threads = blockDim.x, lanes = threads / int(width);
    const int team = across_queries ? thread % int(width) : thread / lanes;
    const int lane = across_queries ? thread / int(width) : thread % lanes;
    unsigned* const cells = reinterpret_cast<unsigned*>(shared_memory);
    // Over the team: the end of the probes marked EVERY, and what lies from the first marked BEST
    // and from the first NaN on.
    unsigned* const maxima = cells + 2 * threads + 4 * team;

    const unsigned tiles_across = unsigned((queries + width - 1) / width);
    const long long first_query = blockIdx.x % tiles_across * width, index = first_query + team;
    const long long last_query = min(first_query + width, queries), first_probe = offsets[first_query];
    const long long tile_probes = offsets[last_query] - first_probe, first_item = blockIdx.x / tiles_across * span;
    const bool exists = index < queries, is_split = span < length;
    int longest = 0;
    for (long long other = first_query; other < last_query; ++other) {
        longest = max(longest, int(offsets[other + 1] - offsets[other]));
    }

    const long long entry = offsets[min(index, queries)], start = exists ? starts[index] : 0;
    const int probes = exists ? int(offsets[index + 1] - entry) : 0;
    const long long row_length = !exists ? 0 : row_bounds ? row_bounds[index + 1] - row_bounds[index] : length;
    unsigned char* const space = tile_probes > capacity ? spill + first_probe * SPILLED_BYTES
                                                        : reinterpret_cast<unsigned char*>(cells + 2 * threads + 4 * width);
    const long long before = exists ? entry - first_probe : 0;
    Query<Key> query = {scores + (!exists ? 0 : row_bounds ? row_bounds[index] * item_stride : index * query_stride),
                        item_stride,
                        {Key(infinity), Key(flip)},
                        items + start,
                        probes,
                        lane,
                        lanes,
                        reinterpret_cast<Key*>(space + 16 * tile_probes) + before,
                        reinterpret_cast<Key*>(space) + before,
                        reinterpret_cast<int*>(space + 12 * tile_probes) + before,
                        reinterpret_cast<int*>(space + 8 * tile_probes) + before,
                        reinterpret_cast<unsigned*>(space) + BINS * before};
    if (lane == 0) maxima[0] = maxima[1] = maxima[2] = 0;
    query.sort(longest);
    __syncthreads();

    unsigned every = 0, from_best = 0;
    for (int at = lane; at < probes; at += lanes) {
        for (int bin = 0; bin < BINS; ++bin) query.bins[at * BINS + bin] = 0;
        const int mark = marks ? marks[start + query.slots[at]] : 0;
        if (mark & EVERY) every = at + 1;
        if (mark & BEST) from_best = max(from_best, unsigned(probes - at));
    }
    if (every) atomicMax(maxima, every);
    if (from_best) atomicMax(maxima + 1, from_best);
    __syncthreads();

    // A probe's rank is at least its place among the probes, so no later one is within the depth.
    int wanted = depths && exists ? int(min(depths[index], (long long)probes)) : probes;
    wanted = max(wanted, max(int(maxima[0]), maxima[1] ? probes - int(maxima[1]) + 1 : 0));
    if (wanted) wanted = query.end_of_tie(wanted - 1);
    const unsigned stop = unsigned(min(first_item + span, row_length));
    const unsigned first_nan = query.count(unsigned(first_item), stop, wanted);
    if (first_nan < stop) atomicMax(maxima + 2, unsigned(row_length - first_nan));
    __syncthreads();

    const int share = (wanted + lanes - 1) / lanes;
    const int low = BINS * min(lane * share, wanted), high = BINS * min((lane + 1) * share, wanted);
    unsigned own = 0;
    for (int bin = low; bin < high; ++bin) own += query.bins[bin];
    unsigned total = running_total(own, cells, lane, lanes, across_queries ? int(width) : 1) - own;
    for (int bin = low; bin < high; ++bin) query.bins[bin] = total += query.bins[bin];
    __syncthreads();

    const long long all_probes = offsets[queries];
    const unsigned is_first = first_item == 0;
    const auto give = [=](int output, int at, unsigned value) {
        unsigned* const target = results + output * all_probes + entry + at;
        if (is_split) atomicAdd(target, value);
        else *target = value;
    };
    for (int at = lane; at < probes; at += lanes) {
        // The probes that are not wanted get the query's last ranks.
        unsigned rank = is_first * unsigned(row_length - (probes - 1 - at)), tie_start = rank, tie_size = is_first;
        if (at < wanted) {
            const unsigned better = query.bins[query.start_of_tie(at) * BINS + BETTER];
            rank = query.bins[at * BINS + TIED_UP_TO];
            tie_start = better + is_first;
            tie_size = query.bins[(query.end_of_tie(at) - 1) * BINS + TIED_AFTER] - better;
        }
        give(0, at, is_first * unsigned(start + query.slots[at]));
        give(1, at, rank);
        give(2, at, tie_start);
        give(3, at, tie_size);
    }
    if (exists && lane == 0) {
        unsigned* const tail = results + 4 * all_probes + index;
        if (is_split) atomicMax(tail, maxima[2]);
        else *tail = maxima[2];
    }
}

// A Key is the unsigned integer as wide as a score. NVRTC is told by name which ones to build.
#ifndef __CUDACC_RTC__
void* rank_probes_instances[] = {(void*)rank_probes<unsigned char>, (void*)rank_probes<unsigned short>,
                                 (void*)rank_probes<unsigned int>, (void*)rank_probes<unsigned long long>};
#endif
