// Reduces runs of rows, with a thread for each run and column.

enum How { SUM, LEAST, GREATEST };

template <typename Value, typename Result>
__device__ inline void reduce(const Value* __restrict__ values, int columns,
                              const int* __restrict__ rows, const long long* __restrict__ starts,
                              const long long* __restrict__ sizes, long long runs, How how,
                              Result* results) {
    long long run = thread_id() / columns;
    if (run >= runs) return;
    values += thread_id() % columns, rows += starts[run];
    auto value = [&](int i) -> Result {
        if constexpr (sizeof(Value) == 4) return widen(values[1ll * rows[i] * columns]);
        else return values[1ll * rows[i] * columns];
    };
    Result result = value(0);
#pragma unroll 4
    for (int i = 1, size = sizes[run]; i < size; i++) {
        Result next = value(i);
        if (how == SUM) result += next;
        else if (next != next || (how == LEAST ? next < result : next > result)) result = next;
    }
    results[thread_id()] = result;
}

#define REDUCE_RUNS(name, Value, Result)                                                        \
    extern "C" __global__ void __launch_bounds__(BLOCK)                                         \
    name(const Value* values, int columns, const int* rows, const long long* starts,            \
         const long long* sizes, long long runs, How how, Result* results) {                    \
        reduce(values, columns, rows, starts, sizes, runs, how, results);                       \
    }

REDUCE_RUNS(reduce_float32, float, double)
REDUCE_RUNS(reduce_float64, double, double)
REDUCE_RUNS(reduce_int64, long long, long long)
REDUCE_RUNS(reduce_uint64, unsigned long long, unsigned long long)
