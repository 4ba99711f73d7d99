"""The tuned kernels: numba for the CPU, CUDA C++ for the GPU. Each is imported on first use."""
