// The points in sorted order.

// A thread moves single coordinates, so that writes are dense and a point is one request.
extern "C" __global__ void __launch_bounds__(BLOCK)
gather(const Real* __restrict__ points, const int* __restrict__ rows, int n,
       Real* __restrict__ sorted) {
    long long first = (long long)blockIdx.x * BLOCK;
    int coordinates = 3 * min(n - first, (long long)BLOCK);
    Real values[3];
#pragma unroll
    for (int i = 0; i < 3; i++) {
        int at = min(i * BLOCK + int(threadIdx.x), coordinates - 1);
        const Real* p = points + 3ll * rows[first + at / 3] + at % 3;
#if GM == 0
values[i] = *p;
#elif GM == 1
values[i] = __ldcg(p);
#elif GM == 2
values[i] = __ldcs(p);
#elif GM == 3
asm("ld.global.nc.L1::no_allocate.L2::64B.f32 %0, [%1];" : "=f"(values[i]) : "l"(p));
#elif GM == 4
values[i] = __ldcv(p);
#else
values[i] = *p;
#endif

    }
#pragma unroll
    for (int i = 0; i < 3; i++)
        if (int at = i * BLOCK + threadIdx.x; at < coordinates) STORE(sorted + 3 * first + at, values[i]);
}
