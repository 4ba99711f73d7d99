// Stage 3 of the count ranker: read each probe's rank and tie from the running total of the bins.
#include "common.cuh"

// `totals` runs on through all queries and may wrap around. Only differences within a query are
// used, and those are exact. To save memory, `order` comes in holding the sorted items.
template <typename Key>
__global__ void __launch_bounds__(MAX_THREADS)
read_ranks(const Key* sorted_keys, int* order, const unsigned* totals, const long long* offsets,
           long long queries, const int* items, long long probes, int* rank, int* tie_start,
           int* tie_size) {
    const int probe = blockIdx.x * blockDim.x + threadIdx.x;
    if (probe >= probes) return;
    const Query query = query_of(probe, offsets, queries);
    const Key key = sorted_keys[probe];
    const bool opens_tie = probe == query.begin || sorted_keys[probe - 1] != key;
    const int first_tied = opens_tie ? probe : first_at_least(sorted_keys, query.begin, probe, key);
    const int last_tied = end_of_tie(sorted_keys, probe, query.end) - 1;

    const unsigned before_query = query.begin ? totals[query.begin * BINS_PER_PROBE - 1] : 0;
    const unsigned before_tie = totals[first_tied * BINS_PER_PROBE + BETTER];
    order[probe] = first_at_least(items, query.begin, query.end, order[probe]);
    rank[probe] = totals[probe * BINS_PER_PROBE + TIED_UP_TO] - before_query;
    tie_start[probe] = before_tie - before_query + 1;
    tie_size[probe] = totals[last_tied * BINS_PER_PROBE + TIED_AFTER] - before_tie;
}

INSTANTIATE(read_ranks)
