// What the C++ from Yosys includes: registers, memories, and the base class of the design.
//
// Yosys ships a header of this name that builds every operation from loops over 32-bit chunks. With
// it the default accelerator takes nine minutes to compile; with this one, seconds.
#pragma once

#include <algorithm>
#include <iterator>

#include "cells.h"

// An access past a memory's end reads zero and writes nothing, as in Verilator.
#define CXXRTL_ASSERT(condition)

namespace cxxrtl_yosys {}

struct observer {};
struct performer;
struct interior {};

struct module {
    virtual void reset() = 0;
    virtual bool eval(performer *) = 0;
    virtual bool commit() = 0;
};

// A register: `eval` reads `curr` and writes `next`.
template <size_t Bits> struct wire {
    value<Bits> curr, next;

    wire() = default;
    template <class... Chunks>
    INLINE explicit wire(unsigned lowest, Chunks... higher) : curr(lowest, higher...), next(curr) {}

#if SETTLES_IN_ONE_PASS
    INLINE bool commit(observer &) { return curr = next, false; }
#else
    // Inlined, thousands of these comparisons in one function take minutes to compile.
    [[gnu::noinline]] bool commit(observer &) { return curr != next && (curr = next, true); }
#endif
};

// A register that `eval` may overwrite at once, because all that read it come earlier.
template <size_t Bits> struct direct {
    value<Bits> curr;

    INLINE void operator=(const wire<Bits> &initial) { curr = initial.curr; }
};

struct memory_index {
    bool valid;
    size_t index;

    template <size_t Bits>
    INLINE memory_index(const value<Bits> &address, size_t first, size_t depth)
        : valid(address.get() - first < depth), index(address.get() - first) {}
};

// Writes wait until `commit`, so that a read at the same edge finds the old contents.
template <size_t Bits> struct memory {
    value<Bits> *const data;

    [[gnu::noinline]] explicit memory(size_t depth) : data(new value<Bits>[depth]) {}
    [[gnu::noinline]] ~memory() { delete[] data; }

    INLINE const value<Bits> &operator[](size_t index) const { return data[index]; }

    INLINE void update(size_t index, const value<Bits> &word, const value<Bits> &mask, int) {
        if (mask)
            writes[waiting++] = {index, word, mask};
    }

    INLINE bool commit(observer &) {
        if (!waiting)
            return false;
        for (unsigned port = 0; port < MOST_WRITE_PORTS && port < waiting; port++) {
            const Write &write = writes[port];
            data[write.index] = data[write.index].update(write.word, write.mask);
        }
        waiting = 0;
        return true;
    }

private:
    struct Write {
        size_t index;
        value<Bits> word, mask;
    } writes[MOST_WRITE_PORTS];
    unsigned waiting = 0;
};
