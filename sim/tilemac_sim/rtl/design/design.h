// The seam between a harness and a simulator: pins, and one clock cycle at a time.
#pragma once

#include <cstdint>

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

// What the pin `source_hash` starts as. It is set on loading, so that one library serves all the
// sources that make the same circuit.
inline uint32_t loaded_source_hash;
EXPORT __attribute__((used)) inline void set_source_hash(uint32_t hash) { loaded_source_hash = hash; }

// Generated from the netlist: `struct Pins`, with one uint32_t for each port of up to 32 bits and
// an array of them for each wider one, and the macros EACH_INPUT and EACH_OUTPUT.
#include "pins.h"

class Design {
public:
    // Returns null if the waveform's file cannot be opened. `vcd_path` may be null.
    static Design *create(const char *vcd_path);
    virtual ~Design() = default;

    // Applies the inputs, samples the outputs as a flip-flop would, and makes one rising edge.
    // Returns null, or the reason why the simulation cannot go on.
    virtual const char *cycle(Pins &pins) = 0;

    // Writes out the waveform so far. Returns false if that failed.
    virtual bool flush() = 0;
};
