// The chip's model alone, for a test to clock.
#include <new>

#include "chip.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Bench {
    Chip chip;
    Failure failure{};
};

EXPORT Bench *bench_open(double period_ns, const Wiring *wiring) {
    return new (std::malloc(sizeof(Bench))) Bench{{period_ns, *wiring}};
}

EXPORT void bench_close(Bench *bench) { bench->~Bench(), std::free(bench); }

EXPORT unsigned bench_clock(Bench *bench, const Lines *lines, uint64_t cycles) {
    unsigned word = 0;
    while (cycles--)
        word = bench->chip.clock(*lines, bench->failure);
    return word;
}

EXPORT double bench_phase(Bench *bench) { return bench->chip.phase(); }

EXPORT const char *bench_failure(Bench *bench) { return bench->failure.message; }
