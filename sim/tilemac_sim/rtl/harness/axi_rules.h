// What AXI4 demands of a manager. A real interconnect answers a breach by hanging or corrupting.
#pragma once

#include <cstdint>
#include <cstring>

#include "design.h"
#include "failure.h"

constexpr unsigned bus_bytes = sizeof(Pins::m_axi_rdata);

// The payload of the AR or the AW channel.
struct Burst {
    uint32_t address, length, size, kind, id;

    unsigned beats() const { return length + 1; }
    uint64_t beat_address(unsigned n) const { return (uint64_t(address >> size) + n) << size; }
    // The address of the whole bus word on which beat n travels.
    uint64_t word_address(unsigned n) const { return beat_address(n) / bus_bytes * bus_bytes; }

    void check(const char *channel, Failure &failure) const {
        constexpr uint32_t incrementing = 1, boundary = 4096;
        if (kind != incrementing)
            failure.report(broken, "%sburst is %u at address 0x%x, and the memory takes only INCR",
                           channel, kind, address);
        else if (1u << size > bus_bytes)
            failure.report(broken, "%ssize asks for %u bytes a beat on a bus of %u", channel,
                           1u << size, bus_bytes);
        else if (beat_address(length) / boundary != address / boundary)
            failure.report(broken, "the burst of %u beats at %saddr 0x%x crosses a 4 KiB boundary",
                           beats(), channel, address);
    }
};

// The payload of the W channel.
struct WriteBeat {
    uint8_t data[bus_bytes];
    uint32_t strobes[(bus_bytes + 31) / 32];
    uint32_t last;

    bool writes(unsigned lane) const { return strobes[lane / 32] >> lane % 32 & 1; }
};

// One channel from the manager. Once valid is high, it and the payload must hold until ready.
template <class Payload> class Handshake {
public:
    explicit Handshake(const char *channel) : channel(channel) {}

    // Returns whether a transfer happens at this edge.
    bool watch(bool valid, bool ready, const Payload &payload, Failure &failure) {
        if (waiting && !valid)
            failure.report(broken, "%svalid fell before %sready rose", channel, channel);
        else if (waiting && std::memcmp(&payload, &offered, sizeof payload) != 0)
            failure.report(broken, "the %s channel's payload changed before %sready rose", channel,
                           channel);
        waiting = valid && !ready;
        if (waiting)
            offered = payload;
        return valid && ready;
    }

private:
    const char *channel;
    bool waiting = false;
    Payload offered;
};
