// A tap on the model: in each cycle that meets its conditions, it keeps a row or calls Python.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

// Bytes of the model. As a condition, they must equal `wanted`.
struct Place {
    uint64_t offset, bytes, wanted;
};

// Python fills this in, and owns all that it points to but `rows`. taps.py has the same fields.
struct Tap {
    const Place *signals, *conditions;
    uint64_t signal_count, condition_count;
    uint64_t first_cycle, end_cycle, only_changes;
    void (*stop)();
    // A row is the cycle's number and then each signal's bytes.
    uint8_t *rows;
    uint64_t row_bytes, count, capacity, limit;
    // The first cycle whose row found no room, or 0.
    uint64_t full_at;
    Tap *next;

    void sample(const uint8_t *model, uint64_t now) {
        if (now < first_cycle || now >= end_cycle || full_at || !holds(model))
            return;
        if (stop)
            stop();
        else if (!only_changes || !count || changed(model))
            append(model, now);
    }

private:
    static bool same(const uint8_t *bytes, const void *others, uint64_t count) {
        auto *other = static_cast<const uint8_t *>(others);
        // Most signals are one byte, and this runs for each of them in every cycle.
        return *bytes == *other && (count == 1 || !std::memcmp(bytes, other, count));
    }

    bool holds(const uint8_t *model) const {
        for (const Place *place = conditions; place < conditions + condition_count; place++)
            if (!same(model + place->offset, &place->wanted, place->bytes))
                return false;
        return true;
    }

    bool changed(const uint8_t *model) const {
        const uint8_t *last = rows + (count - 1) * row_bytes + sizeof(uint64_t);
        for (const Place *place = signals; place < signals + signal_count; last += place++->bytes)
            if (!same(model + place->offset, last, place->bytes))
                return true;
        return false;
    }

    void append(const uint8_t *model, uint64_t now) {
        if (count == limit || (count == capacity && !grow())) {
            full_at = now;
            return;
        }
        uint8_t *row = rows + count++ * row_bytes;
        std::memcpy(row, &now, sizeof now);
        row += sizeof now;
        for (const Place *place = signals; place < signals + signal_count; row += place++->bytes)
            std::memcpy(row, model + place->offset, place->bytes);
    }

    bool grow() {
        uint64_t larger = 2 * capacity + 64;
        void *moved = std::realloc(rows, larger * row_bytes);
        if (moved)
            rows = static_cast<uint8_t *>(moved), capacity = larger;
        return moved;
    }
};
