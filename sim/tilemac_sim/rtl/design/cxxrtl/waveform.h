// A value change dump (VCD) of signals that lie at fixed places in the model.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>

struct Probe {
    size_t offset;
    unsigned bits;
};

// Generated from the model: DECLARATIONS, the file's header, and PROBES. A signal's code in the
// file is "s" and its index there.
#include "probes.h"

template <class Model> class Waveform {
public:
    explicit Waveform(std::FILE *file) : file(file) { std::fputs(DECLARATIONS, file); }
    ~Waveform() { std::fclose(file); }

    // Records one cycle: a rising edge with the values that follow it, and then a falling edge.
    void sample(const Model &model) {
        auto *now = reinterpret_cast<const uint8_t *>(&model);
        std::fprintf(file, "#%llu\n1clk\n", time);
        for (const Probe &probe : PROBES) {
            const uint8_t *bytes = now + probe.offset;
            if (time && !std::memcmp(bytes, before + probe.offset, (probe.bits + 7) / 8))
                continue;
            std::fputc('b', file);
            for (unsigned bit = probe.bits; bit--;)
                std::fputc('0' + (bytes[bit / 8] >> bit % 8 & 1), file);
            std::fprintf(file, " s%td\n", &probe - PROBES);
        }
        std::memcpy(before, now, sizeof before);
        std::fprintf(file, "#%llu\n0clk\n", time + HALF_PERIOD_NS);
        time += 2 * HALF_PERIOD_NS;
    }

    bool flush() { return std::fflush(file) == 0 && !std::ferror(file); }

private:
    std::FILE *file;
    unsigned long long time = 0;
    uint8_t before[sizeof(Model)];
};
