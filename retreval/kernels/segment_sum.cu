// Sums of float64 segments for cupy, one block a segment. Shared memory: a double a thread.
//
// CuPy's add.at sums in an order that changes from run to run, and its add.reduceat subtracts
// running totals, so that a large query would cost the next ones their precision.
extern "C" __global__ void segment_sum(const double* values, const long long* offsets,
                                       double* sums) {
    extern __shared__ unsigned long long shared_memory[];
    double* partial = reinterpret_cast<double*>(shared_memory);
    const long long end = offsets[blockIdx.x + 1];
    double sum = 0;
    for (long long at = offsets[blockIdx.x] + threadIdx.x; at < end; at += blockDim.x) {
        sum += values[at];
    }
    partial[threadIdx.x] = sum;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}
