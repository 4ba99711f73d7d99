// What the stages of the count ranker share: order-preserving keys, and binary searches.
//
// Every kernel parameter is a pointer or a long long, which is how CuPy passes a Python integer.
#ifndef RETREVAL_COMMON_CUH
#define RETREVAL_COMMON_CUH

constexpr int MAX_THREADS = 1024;

// Each sorted probe owns three bins. Read in order, a query's bins follow its ranking.
constexpr int BINS_PER_PROBE = 3;
constexpr int BETTER = 0;      // scores between the previous probe's and this one's
constexpr int TIED_UP_TO = 1;  // equal scores after the previous probe, this probe included
constexpr int TIED_AFTER = 2;  // equal scores after this probe, if it is the last of its tie

// A Key is the unsigned integer as wide as a score. NVRTC is told by name which ones to build.
#ifdef __CUDACC_RTC__
#define INSTANTIATE(kernel)
#else
#define INSTANTIATE(kernel)                                                                    \
    void* kernel##_instances[] = {(void*)kernel<unsigned char>, (void*)kernel<unsigned short>, \
                                  (void*)kernel<unsigned int>, (void*)kernel<unsigned long long>};
#endif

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

// The first position in [begin, end) whose value is not `ahead`, where all that are come first.
template <typename Value, typename Predicate>
__device__ int partition_point(const Value* values, int begin, int end, Predicate ahead) {
    int size = end - begin;
    if (size <= 0) return begin;
    // The number of steps depends on the size alone, so threads on one list stay together.
    while (size > 1) {
        const int half = size >> 1;
        begin += ahead(values[begin + half]) ? half : 0;
        size -= half;
    }
    return begin + ahead(values[begin]);
}

template <typename Value>
__device__ int first_at_least(const Value* ascending, int begin, int end, Value value) {
    return partition_point(ascending, begin, end, [=](Value other) { return other < value; });
}

template <typename Value>
__device__ int first_above(const Value* ascending, int begin, int end, Value value) {
    return partition_point(ascending, begin, end, [=](Value other) { return other <= value; });
}

// The end of the keys that equal keys[at]. Most probes tie with no other, and need no search.
template <typename Key>
__device__ int end_of_tie(const Key* keys, int at, int end) {
    const bool alone = at + 1 == end || keys[at + 1] != keys[at];
    return alone ? at + 1 : first_above(keys, at + 2, end, keys[at]);
}

// A query, and where its probes lie in the flat arrays.
struct Query {
    int index, begin, end;
};

__device__ inline Query query_of(int probe, const long long* offsets, long long queries) {
    const int index = first_above<long long>(offsets, 1, int(queries), probe) - 1;
    return {index, int(offsets[index]), int(offsets[index + 1])};
}

#endif
