// The count ranker: sort each query's probes, read every score once and count it between two of
// them, and add the counts up to ranks.
//
// A block takes a tile: `width` neighbouring queries by `span` items. Each query has a team of
// threads, its lanes. All of a block's threads meet every barrier, even those with no query.
#include "common.cuh"

// Each sorted probe owns three bins. Read in order, a query's bins follow its ranking.
constexpr int BINS = 3;
constexpr int BETTER = 0;      // scores between the previous probe's and this one's
constexpr int TIED_UP_TO = 1;  // equal scores after the previous probe, this probe included
constexpr int TIED_AFTER = 2;  // equal scores after this probe, if it is the last of its tie

constexpr int EVERY = 1, BEST = 2;  // a probe's marks

constexpr int BATCH_BYTES = 32;   // of keys that a thread loads and places together, to overlap their waits
constexpr int CHUNK = 7;          // probes that a thread sorts and merges; odd, to spread over the banks
constexpr int FEW = 64;           // probes, which are sorted by comparing each with all
constexpr int FEWEST_GROUPS = 8;  // when selecting; fewer would leave each thread a long loop
constexpr int SHALLOW = 8;        // where only 1 in this many probes is wanted, few scores count
constexpr int TEAM_BYTES = 40;    // room for `Totals` with the widest key

// A key is an unsigned integer of 32 or 64 bits. The smaller key ranks first, and equal scores share
// a key. Comparing floats instead would tie the denormals, because CuPy compiles with flush-to-zero.
template <typename Bits>
struct Encoding {
    using Key = decltype(Bits() + 0u);
    static constexpr int PADDING = 8 * (sizeof(Key) - sizeof(Bits));
    static constexpr Key LAST = ~Key(0), SIGN = ~(LAST >> 1);

    Key last_positive;  // greater bits are a negative float's
    Key flip;
    Key lowest, highest;  // the keys beyond these are those of NaNs

    // `infinity` has the bits of +inf, or is 0 for integers. `flipped` has the bits to invert: the
    // sign of a signed type, and then all of them if higher is better.
    __device__ Encoding(Key infinity, Key flipped)
        : last_positive(infinity ? SIGN - 1 : LAST), flip(flipped << PADDING), lowest(0), highest(LAST) {
        if (!infinity) return;
        const Key positive = (infinity << PADDING) ^ flip, negative = (0 - (infinity << PADDING)) ^ flip;
        lowest = min(positive, negative);
        highest = max(positive, negative);
    }

    __device__ Key key(Bits score) const {
        const Key bits = Key(score) << PADDING;
        return (bits > last_positive ? SIGN - bits : bits) ^ flip;  // -0 meets +0
    }

    __device__ bool is_nan(Key key) const { return key < lowest || key > highest; }
};

// What the lanes of one query tell each other.
template <typename Key>
struct Totals {
    Key depth_edge;      // at least as many probes as the depth have this key or a smaller one
    Key every_edge;      // the last key among the probes marked EVERY
    Key inverted_best;   // the first key among those marked BEST, inverted
    unsigned has_best;   // whether any is marked BEST
    unsigned selected;   // how many probes are sorted, and after the sort, how many are ranked
    unsigned nan_tail;   // how many items lie from the first NaN on
    unsigned longest;    // in the tile's first team only: the most that any team sorts

    __device__ void clear() {
        depth_edge = every_edge = inverted_best = 0;
        has_best = selected = nan_tail = longest = 0;
    }

    // The last key that the marks ask for.
    __device__ Key marked_edge() const { return max(every_edge, has_best ? ~inverted_best : Key(0)); }
};

// Probes in some order. A slot is a probe's place in its query's list.
template <typename Key>
struct List {
    Key* keys;
    int* slots;
};

// A lane's run of `count` things, which the first `lanes` divide among them.
struct Run {
    int low, high;

    __device__ Run(int count, int lane, int lanes) {
        const int size = ((count >> log2_of(lanes)) + 1) | 1;  // odd, to spread over the banks
        low = min(min(lane, lanes) * size, count);
        high = min(low + size, count);
    }
};

// Where a query's results go. `results` holds the orders, ranks, tie starts and tie sizes of all
// probes, and then each query's NaN tail.
struct Output {
    unsigned *order, *rank, *tie_start, *tie_size, *nan_tail;

    __device__ Output(unsigned* results, const long long* offsets, unsigned query, unsigned queries) {
        const long long all_probes = offsets[queries];
        order = results + offsets[query];
        rank = order + all_probes;
        tie_start = rank + all_probes;
        tie_size = tie_start + all_probes;
        nan_tail = results + 4 * all_probes + query;
    }
};

// One thread's view of a query, whose workspace holds keys, bins and slots for all its probes.
template <typename Bits>
struct Query {
    using Key = typename Encoding<Bits>::Key;
    static constexpr Key LAST = Encoding<Bits>::LAST;
    static constexpr int BATCH = BATCH_BYTES / sizeof(Key);
    static constexpr int PROBE_BYTES = sizeof(Key) + 4 * BINS + 4;

    const Bits* scores;
    long long stride;
    unsigned length;
    Encoding<Bits> encoding;
    int probes, lane, lanes;
    Totals<Key>* totals;
    Key* keys;

    __device__ unsigned* bins() const { return reinterpret_cast<unsigned*>(keys + probes); }
    __device__ int* slots() const { return reinterpret_cast<int*>(bins() + BINS * probes); }
    // Until the probes are sorted, the bins hold a spare list.
    __device__ List<Key> list(bool is_spare) const {
        constexpr int BINS_LEFT = BINS - sizeof(Key) / sizeof(int);  // beside a spare key
        const int shift = is_spare ? probes : 0;
        return {keys + shift, slots() - BINS_LEFT * shift};
    }
    __device__ Key key_of(unsigned item) const { return encoding.key(scores[item * stride]); }

    // Lists all the probes, in the order of their items.
    __device__ void select_all(const int* items) const {
#pragma unroll 2
        for (int at = lane; at < probes; at += lanes) {
            keys[at] = key_of(items[at]);
            slots()[at] = at;
        }
    }

    // Lists first the probes that the depth or the marks may ask for, in the order of their items,
    // and then the slots of the others. Returns their number, in the last lane.
    __device__ int select(const int* items, const unsigned char* marks, int depth, unsigned* cells) const {
        Key* const unsorted = list(true).keys;
#pragma unroll 1
        for (int at = lane; at < probes; at += lanes) unsorted[at] = key_of(items[at]);
        if (marks) find_marked_edges(unsorted, marks);
        __syncthreads();

        // Each group has a probe at least as good as the worst of the groups' best.
        const int groups = min(max(depth, FEWEST_GROUPS), probes);
#pragma unroll 1
        for (int group = lane; group < groups; group += lanes) {
            Key best = LAST;
#pragma unroll 4
            for (int at = group; at < probes; at += groups) best = min(best, unsorted[at]);
            atomicMax(&totals->depth_edge, best);
        }
        __syncthreads();

        const Key edge = max(totals->depth_edge, totals->marked_edge());
        const Run run(probes, lane, lanes);
        unsigned within = 0;
#pragma unroll 1
        for (int at = run.low; at < run.high; ++at) within += unsorted[at] <= edge;
        int selected = running_total(within, cells, lane, lanes, 1) - within;
#pragma unroll 1
        for (int at = run.low; at < run.high; ++at) {
            const Key key = unsorted[at];
            slots()[key <= edge ? selected : probes - 1 - (at - selected)] = at;
            if (key <= edge) keys[selected++] = key;
        }
        return selected;
    }

    __device__ void find_marked_edges(const Key* unsorted, const unsigned char* marks) const {
        Key every_edge = 0, best = LAST;
        int seen = 0;
#pragma unroll 1
        for (int at = lane; at < probes; at += lanes) {
            const int mark = marks[at];
            if (mark & EVERY) every_edge = max(every_edge, unsorted[at]);
            if (mark & BEST) best = min(best, unsorted[at]);
            seen |= mark;
        }
        if (seen & EVERY) atomicMax(&totals->every_edge, every_edge);
        if (seen & BEST) {
            atomicMax(&totals->inverted_best, ~best);
            atomicMax(&totals->has_best, 1u);
        }
    }

    // Sorts the first `count` probes, where no team of the block has more than `longest`. Equal keys
    // stay in the order of their items.
    __device__ void sort(int count, int longest) const {
        if (longest <= min(FEW, lanes)) sort_few(count);
        else merge_sort(count, longest);
    }

    // Each lane takes one probe, and counts those ahead of it.
    __device__ void sort_few(int count) const {
        Key key = 0;
        int slot = 0, place = 0;
        if (lane < count) {
            key = keys[lane];
            slot = slots()[lane];
#pragma unroll 4
            for (int at = 0; at < count; ++at) place += (keys[at] < key) | ((keys[at] == key) & (at < lane));
        }
        __syncthreads();
        if (lane < count) {
            keys[place] = key;
            slots()[place] = slot;
        }
    }

    __device__ void merge_sort(int count, int longest) const {
        const int rounds = longest > CHUNK ? log2_of((longest - 1) / CHUNK) + 1 : 0;
        bool in_spare = rounds % 2;  // so as to end in `keys`
#pragma unroll 1
        for (int first = lane * CHUNK; first < count; first += lanes * CHUNK) {
            sort_chunk(list(false), list(in_spare), first, count);
        }
#pragma unroll 1
        for (int round = 0; round < rounds; ++round, in_spare = !in_spare) {
            __syncthreads();
#pragma unroll 1
            for (int chunk = lane; chunk * CHUNK < count; chunk += lanes) {
                merge_chunk(list(in_spare), list(!in_spare), chunk, 1 << round, count);
            }
        }
    }

    // Sorts the chunk that begins at `first`, in registers. The two lists may be the same.
    static __device__ void sort_chunk(List<Key> from, List<Key> to, int first, int count) {
        Key keys[CHUNK];
        int slots[CHUNK];
#pragma unroll
        for (int at = 0; at < CHUNK; ++at) {
            keys[at] = first + at < count ? from.keys[first + at] : LAST;
            slots[at] = first + at < count ? from.slots[first + at] : 0;
        }
#pragma unroll
        for (int round = 0; round < CHUNK; ++round) {
#pragma unroll
            for (int at = round % 2; at + 1 < CHUNK; at += 2) {
                const Key left = keys[at], right = keys[at + 1];
                const int left_slot = slots[at], right_slot = slots[at + 1];
                keys[at] = min(left, right);
                keys[at + 1] = max(left, right);
                slots[at] = right < left ? right_slot : left_slot;
                slots[at + 1] = right < left ? left_slot : right_slot;
            }
        }
#pragma unroll
        for (int at = 0; at < CHUNK; ++at) {
            if (first + at >= count) break;
            to.keys[first + at] = keys[at];
            to.slots[first + at] = slots[at];
        }
    }

    // Writes one chunk of the merger of two sorted runs, which have `run_chunks` chunks each.
    static __device__ void merge_chunk(List<Key> from, List<Key> to, int chunk, int run_chunks, int count) {
        const int first = chunk * CHUNK, begin = (chunk & -(2 * run_chunks)) * CHUNK;
        const int middle = min(begin + run_chunks * CHUNK, count), end = min(middle + run_chunks * CHUNK, count);
        // The earlier chunks take the probes up to `left` and `right`, whose sum is known.
        const int sum = first + middle;
        int left = max(begin, sum - end);
        for (int most = min(first, middle); left < most;) {
            const int trial = (left + most) >> 1;
            if (from.keys[trial] <= from.keys[sum - 1 - trial]) left = trial + 1;
            else most = trial;
        }
        int right = sum - left;
        // A run that is used up has a key that does not count.
        Key left_key = from.keys[min(left, end - 1)], right_key = from.keys[min(right, end - 1)];
#pragma unroll
        for (int at = 0; at < CHUNK; ++at) {
            if (first + at >= end) break;
            const bool takes_right = (left >= middle) | ((right < end) & (right_key < left_key));
            const int taken = takes_right ? right : left;
            to.keys[first + at] = takes_right ? right_key : left_key;
            to.slots[first + at] = from.slots[taken];
            const Key next_key = from.keys[min(taken + 1, end - 1)];
            left = takes_right ? left : taken + 1;
            right = takes_right ? taken + 1 : right;
            left_key = takes_right ? left_key : next_key;
            right_key = takes_right ? next_key : right_key;
        }
    }

    // Most probes tie with no other, and need no search. `count` probes are sorted.
    __device__ int end_of_tie(int at, int count) const {
        const Key key = keys[at];
        if (at + 1 == count || keys[at + 1] != key) return at + 1;
        return partition_point(keys, at + 2, count, [=](Key other) { return other <= key; });
    }

    __device__ int start_of_tie(int at) const {
        const Key key = keys[at];
        if (at == 0 || keys[at - 1] != key) return at;
        return partition_point(keys, 0, at, [=](Key other) { return other < key; });
    }

    // Counts the items from `start` to `stop` that rank with or ahead of the `wanted` best probes,
    // and notes the first NaN. By now, the slots have been replaced by the probes' items.
    __device__ void count(unsigned start, unsigned stop, int wanted) const {
        const Key edge = wanted ? keys[wanted - 1] : 0;
        const bool is_shallow = wanted <= probes / SHALLOW;
        const long long step = lanes * stride;
        const Bits* score = scores + (start + lane) * stride;
        Key least = LAST, greatest = 0;
#pragma unroll 1
        for (unsigned item = start + lane; item < stop; item += BATCH * lanes) {
            Key batch[BATCH];
            const int size = ((stop - 1 - item) >> log2_of(lanes)) + 1;
            if (size >= BATCH) {
#pragma unroll
                for (int at = 0; at < BATCH; ++at, score += step) batch[at] = encoding.key(*score);
            } else {
#pragma unroll
                for (int at = 0; at < BATCH; ++at, score += step) batch[at] = at < size ? encoding.key(*score) : batch[0];
            }
            Key best = LAST;
#pragma unroll
            for (int at = 0; at < BATCH; ++at) {
                best = min(best, batch[at]);
                greatest = max(greatest, batch[at]);
            }
            least = min(least, best);
            if (best > edge || !wanted) continue;
            if (is_shallow) count_singly(batch, size, item, wanted, edge);
            else count_batch(batch, size, item, wanted, edge);
        }

        if (least >= encoding.lowest && greatest <= encoding.highest) return;
        unsigned first_nan = start + lane;
        while (!encoding.is_nan(key_of(first_nan))) first_nan += lanes;
        atomicMax(&totals->nan_tail, length - first_nan);
    }

    // As `count_batch`, for a batch of which few keys are within the edge.
    __device__ void count_singly(const Key (&batch)[BATCH], int size, unsigned item, int wanted, Key edge) const {
        unsigned within = 0;  // a bit for each key
#pragma unroll
        for (int at = 0; at < BATCH; ++at) within |= batch[at] <= edge ? 1u << at : 0;
        within &= (1u << min(size, int(BATCH))) - 1;
#pragma unroll 1
        while (within) {
            const int at = log2_of(within);
            within ^= 1u << at;
            // Read again, because an index that varies would move `batch` out of the registers.
            const Key single[] = {key_of(item + at * lanes)};
            count_batch(single, 1, item + at * lanes, wanted, edge);
        }
    }

    // Counts those of the lane's next `size` items whose keys, in `batch`, are within the edge.
    template <int SIZE>
    __device__ void count_batch(const Key (&batch)[SIZE], int size, unsigned item, int wanted, Key edge) const {
        // For each score, the first probe that it does not rank behind. Offsets in bytes spare each
        // step of the search a multiplication.
        const auto key_at = [](const Key* from, unsigned offset) {
            return *reinterpret_cast<const Key*>(reinterpret_cast<const char*>(from) + offset);
        };
        unsigned offsets[SIZE] = {};
#pragma unroll 1
        for (unsigned left = wanted; left > 1; left -= left >> 1) {
            const Key* const before_half = keys + (left >> 1) - 1;
            const unsigned half = (left >> 1) * sizeof(Key);
#pragma unroll
            for (int at = 0; at < SIZE; ++at) {
                offsets[at] += key_at(before_half, offsets[at]) < batch[at] ? half : 0;
            }
        }
#pragma unroll
        for (int at = 0; at < SIZE; ++at) {
            if (at >= size || batch[at] > edge) continue;
            const int place = offsets[at] / sizeof(Key), own_item = item + at * lanes;
            const bool is_tied = key_at(keys, offsets[at]) == batch[at];
            int bin = place * BINS + (is_tied ? TIED_UP_TO : BETTER);
            // A probe's own score is the usual equal one, and needs no more than this.
            if (is_tied && slots()[place] < own_item) bin = bin_within_tie(place, own_item, wanted);
            // With a constant 1, a card since Ampere serves all the lanes at one bin together.
            atomicAdd(bins() + bin, 1u);
        }
    }

    // The bin of an item that is tied with the probe at `first`, and comes after it.
    __device__ int bin_within_tie(int first, int item, int wanted) const {
        const int stop = end_of_tie(first, wanted);
        const int next = partition_point(slots(), first + 1, stop, [=](int other) { return other < item; });
        return next < stop ? next * BINS + TIED_UP_TO : (next - 1) * BINS + TIED_AFTER;
    }

    // Turns the bins of the `wanted` best probes into running totals. No team of the block wants
    // more than `longest`.
    __device__ void add_up(int wanted, int longest, unsigned* cells) const {
        // Every doubling of the lanes that take part costs the whole block a barrier.
        const int adding = min(lanes, 1 << log2_of(longest / CHUNK | 1));
        const Run run(wanted, lane, adding);
        unsigned* const low = bins() + BINS * run.low;
        unsigned* const high = bins() + BINS * run.high;
        unsigned share = 0;
#pragma unroll 1
        for (unsigned* probe = low; probe < high; probe += BINS) {
            share += probe[BETTER] + probe[TIED_UP_TO] + probe[TIED_AFTER];
        }
        unsigned total = running_total(share, cells, lane, adding, 1) - share;
#pragma unroll 1
        for (unsigned* probe = low; probe < high; probe += BINS) {
#pragma unroll
            for (int bin = 0; bin < BINS; ++bin) probe[bin] = total += probe[bin];
        }
    }

    // Reads the results of the `wanted` best probes from the running totals.
    __device__ void report(int wanted, Output output, bool is_first_span, bool is_split) const {
        const auto give = [=](unsigned* target, unsigned value) {
            if (is_split) atomicAdd(target, value);
            else *target = value;
        };
#pragma unroll 1
        for (int at = lane; at < wanted; at += lanes) {
            const unsigned better = bins()[start_of_tie(at) * BINS + BETTER];
            const unsigned tied = bins()[(end_of_tie(at, wanted) - 1) * BINS + TIED_AFTER] - better;
            give(output.rank + at, bins()[at * BINS + TIED_UP_TO]);
            give(output.tie_start + at, better + is_first_span);
            give(output.tie_size + at, tied);
        }
        if (lane != 0) return;
        if (is_split) atomicMax(output.nan_tail, totals->nan_tail);
        else *output.nan_tail = totals->nan_tail;
    }
};

// `Bits` is the unsigned integer as wide as a score. Query q has the scores from
// `scores + q * query_stride` on, or with `row_bounds`, those between two of them. Without `depths`,
// all probes are ranked. `marks` may be null too. `width` and the block's size are powers of two.
// Where a row has several spans, `results` starts at 0, and each span adds its share.
//
// Shared memory holds two words a thread, TEAM_BYTES a query, and the workspace of `capacity` probes.
// With MAY_SPILL, a tile that has more works in `spill`. Without it the compiler knows that the
// workspace is shared memory, and its addresses take half the registers and instructions.
template <typename Bits, bool MAY_SPILL>
__global__ void __launch_bounds__(MAX_THREADS)
rank_probes(const Bits* scores, long long query_stride, long long item_stride,
            const long long* row_bounds, long long infinity, long long flip, long long queries,
            long long length, const long long* offsets, const long long* starts, const int* items,
            const long long* depths, const unsigned char* marks, long long width, long long span,
            long long across_queries, long long capacity, unsigned char* spill, unsigned* results) {
    using Key = typename Encoding<Bits>::Key;
    static_assert(sizeof(Totals<Key>) <= TEAM_BYTES, "the host reserves too little");
    extern __shared__ unsigned long long shared_memory[];
    unsigned* const cells = reinterpret_cast<unsigned*>(shared_memory);
    Totals<Key>* const tile_totals = reinterpret_cast<Totals<Key>*>(cells + 2 * blockDim.x);
    unsigned char* space = reinterpret_cast<unsigned char*>(tile_totals) + TEAM_BYTES * int(width);

    const unsigned teams = unsigned(width), query_count = unsigned(queries);
    const unsigned tiles_across = (query_count + teams - 1) >> log2_of(teams);
    const unsigned first_query = blockIdx.x % tiles_across * teams;
    const unsigned first_item = blockIdx.x / tiles_across * unsigned(span);
    const long long first_probe = offsets[first_query];
    if (MAY_SPILL && offsets[min(first_query + teams, query_count)] - first_probe > capacity) {
        space = spill + first_probe * Query<Bits>::PROBE_BYTES;
    }

    const int lanes = blockDim.x >> log2_of(teams);
    const Encoding<Bits> encoding(infinity, flip);
    // Past the last query, a view has no items and no probes.
    const auto view = [&](unsigned team, int lane) {
        const unsigned index = min(first_query + team, query_count), next = min(index + 1, query_count);
        const long long first_score = row_bounds ? row_bounds[index] * item_stride : index * query_stride;
        const long long row_length = row_bounds ? row_bounds[next] - row_bounds[index] : (next - index) * length;
        const long long probes_before = offsets[index] - first_probe;
        Key* const keys = reinterpret_cast<Key*>(space + probes_before * Query<Bits>::PROBE_BYTES);
        const int probes = int(offsets[next] - offsets[index]);
        return Query<Bits>{scores + first_score, item_stride, unsigned(row_length), encoding,
                           probes, lane, lanes, tile_totals + team, keys};
    };
    // A team is a run of threads, so that a warp sorts one query.
    const unsigned team = threadIdx.x >> log2_of(lanes), index = first_query + team;
    const int lane = threadIdx.x & (lanes - 1);
    const Query<Bits> query = view(team, lane);
    const bool exists = index < query_count;
    const long long start = exists ? starts[index] : 0;
    if (lane == 0) query.totals->clear();
    __syncthreads();

    int selected = query.probes, depth = 0;
    if (depths) {
        // A probe's rank is at least its place among the probes, so no later one is within the depth.
        depth = exists ? int(min(max(depths[index], 1LL), (long long)query.probes)) : 0;
        selected = query.select(items + start, marks ? marks + start : nullptr, depth, cells);
    } else {
        query.select_all(items + start);
    }
    if (lane == lanes - 1) {
        query.totals->selected = selected;
        atomicMax(&tile_totals->longest, unsigned(selected));
    }
    __syncthreads();

    int wanted = query.totals->selected;
    query.sort(wanted, tile_totals->longest);
    __syncthreads();

    if (depth) {
        const Key edge = query.totals->marked_edge();
        if (edge <= query.keys[depth - 1]) wanted = query.end_of_tie(depth - 1, wanted);
        else wanted = partition_point(query.keys, depth, wanted, [=](Key key) { return key <= edge; });
    }
    if (lane == 0) query.totals->selected = wanted;
    const bool is_first_span = first_item == 0;
    const Output output(results, offsets, min(index, query_count), query_count);
#pragma unroll 1
    for (int at = lane; at < query.probes; at += lanes) {
        const int slot = query.slots()[at];
        if (is_first_span) output.order[at] = unsigned(start) + slot;
        if (at < wanted) {
            query.slots()[at] = items[start + slot];
            for (int bin = 0; bin < BINS; ++bin) query.bins()[at * BINS + bin] = 0;
        } else if (is_first_span) {
            // The probes that are not wanted get the query's last ranks.
            output.rank[at] = output.tie_start[at] = query.length - (query.probes - 1 - at);
            output.tie_size[at] = 1;
        }
    }
    __syncthreads();

    // To count, neighbouring threads take neighbouring scores, so that reads are coalesced.
    const Query<Bits> counted = across_queries ? view(threadIdx.x & (teams - 1), threadIdx.x >> log2_of(teams)) : query;
    counted.count(first_item, min(first_item + unsigned(span), counted.length), counted.totals->selected);
    __syncthreads();

    // What is read again from memory here took no register during the count.
    wanted = query.totals->selected;
    query.add_up(wanted, tile_totals->longest, cells);
    __syncthreads();

    if (exists) query.report(wanted, Output(results, offsets, index, query_count), is_first_span, span < length);
}

// NVRTC is told by name which instances to build.
#ifndef __CUDACC_RTC__
void* rank_probes_instances[] = {
    (void*)rank_probes<unsigned char, false>,      (void*)rank_probes<unsigned char, true>,
    (void*)rank_probes<unsigned short, false>,     (void*)rank_probes<unsigned short, true>,
    (void*)rank_probes<unsigned int, false>,       (void*)rank_probes<unsigned int, true>,
    (void*)rank_probes<unsigned long long, false>, (void*)rank_probes<unsigned long long, true>};
#endif
