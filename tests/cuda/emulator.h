// Enough of CUDA to run the kernels' own source on the CPU, with a thread for each CUDA thread.
#include <pthread.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __shared__
#define __launch_bounds__(threads)
// Turns the kernels' declaration of the shared array into one of this function.
#define shared_memory (*block_memory())

using std::max;
using std::min;

int __clz(unsigned number) { return number ? __builtin_clz(number) : 32; }

// Threads that run blocks one after another. Two teams run at once, unordered like real blocks.
struct Team {
    // Taken in turn. With one, a thread that wakes late would seem to the sanitizer to follow those
    // already waiting at the next barrier, and their races would go unseen.
    pthread_barrier_t barriers[2];
    void* memory;
};

struct Index {
    unsigned x;
};

thread_local Index threadIdx, blockIdx, blockDim;
thread_local Team* team;
thread_local unsigned barriers_passed;

extern "C" unsigned long long (*block_memory())[] {
    return static_cast<unsigned long long (*)[]>(team->memory);
}

#ifndef TAKING_TURNS
void __syncthreads() { pthread_barrier_wait(&team->barriers[barriers_passed++ % 2]); }
#endif

// Relaxed like CUDA's, so that the thread sanitizer derives no order from them.
unsigned atomicAdd(unsigned* target, unsigned value) {
    return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

template <typename Number>
Number atomicMax(Number* target, Number value) {
    Number seen = __atomic_load_n(target, __ATOMIC_RELAXED);
    while (seen < value && !__atomic_compare_exchange_n(target, &seen, value, true,
                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return seen;
}

struct Launch {
    long long blocks, threads, shared_bytes, argument_count;
    const long long* arguments;
    long long doubles;  // a bit for each argument that Python gave as a float
};

#ifdef TAKING_TURNS
// For full-size launches: one real thread, on which a block's threads each run to the next barrier.
// It finds no race, but is hundreds of times faster.
struct Fibre {
    ucontext_t start;
    void* resume[5];
    std::vector<char> stack = std::vector<char>(64 * 1024);
    bool has_started = false;
};

void* scheduler[5];
Fibre* fibre;
std::function<void()> fibre_work;
bool block_is_done;

// swapcontext would make a system call each time.
__attribute__((noinline)) void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) void __syncthreads() {
    if (!__builtin_setjmp(fibre->resume)) jump(scheduler);
}

void work_for_ever() {
    for (;;) {
        fibre_work();
        block_is_done = true;
        __syncthreads();
    }
}

__attribute__((noinline)) void take_turn() {
    if (__builtin_setjmp(scheduler)) return;
    if (std::exchange(fibre->has_started, true)) jump(fibre->resume);
    getcontext(&fibre->start);
    fibre->start.uc_stack = {fibre->stack.data(), 0, fibre->stack.size()};
    makecontext(&fibre->start, work_for_ever, 0);
    setcontext(&fibre->start);
}

bool run_in_turns(const Launch& launch, std::function<void()> work) {
    std::vector<Fibre> fibres(launch.threads);
    std::vector<unsigned long long> memory(launch.shared_bytes / 8 + 1);
    Team only = {{}, memory.data()};
    team = &only, fibre_work = work, blockDim.x = launch.threads;
    for (blockIdx.x = 0; blockIdx.x < launch.blocks; ++blockIdx.x) {
        for (block_is_done = false; !block_is_done;) {
            for (threadIdx.x = 0; threadIdx.x < launch.threads; ++threadIdx.x) {
                fibre = &fibres[threadIdx.x];
                take_turn();
            }
        }
    }
    return true;
}
#endif

template <typename Parameter>
Parameter from_word(long long word) {
    static_assert(sizeof(Parameter) == 8, "CuPy passes 64 bits for every argument");
    Parameter value;
    memcpy(&value, &word, 8);
    return value;
}

template <typename... Parameter, size_t... position>
void call(void (*kernel)(Parameter...), const long long* words, std::index_sequence<position...>) {
    kernel(from_word<Parameter>(words[position])...);
}

// Returns whether the launch's arguments fit the kernel's parameters.
template <typename... Parameter>
bool run(void (*kernel)(Parameter...), const Launch& launch) {
    if (launch.argument_count != sizeof...(Parameter)) return false;
    long long doubles = 0, position = 0;
    ((doubles |= (long long)std::is_same_v<Parameter, double> << position++), ...);
    if (doubles != launch.doubles) return false;
#ifdef TAKING_TURNS
    return run_in_turns(launch, [&] {
        call(kernel, launch.arguments, std::index_sequence_for<Parameter...>());
    });
#endif
    std::vector<Team> teams(min(launch.blocks, 2LL));
    const auto work = [&](unsigned first_block, unsigned thread) {
        team = &teams[first_block];
        threadIdx.x = thread;
        blockDim.x = launch.threads;
        for (blockIdx.x = first_block; blockIdx.x < launch.blocks; blockIdx.x += teams.size()) {
            if (thread == 0) memset(team->memory, 0xA5, launch.shared_bytes);
            __syncthreads();
            call(kernel, launch.arguments, std::index_sequence_for<Parameter...>());
            __syncthreads();
        }
    };
    std::vector<std::thread> threads;
    for (unsigned index = 0; index < teams.size(); ++index) {
        for (pthread_barrier_t& barrier : teams[index].barriers) {
            pthread_barrier_init(&barrier, nullptr, launch.threads);
        }
        teams[index].memory = malloc(launch.shared_bytes);  // exact, for the address sanitizer
        for (unsigned thread = 0; thread < launch.threads; ++thread) {
            threads.emplace_back(work, index, thread);
        }
    }
    for (std::thread& thread : threads) thread.join();
    for (Team& finished : teams) {
        for (pthread_barrier_t& barrier : finished.barriers) pthread_barrier_destroy(&barrier);
        free(finished.memory);
    }
    return true;
}
