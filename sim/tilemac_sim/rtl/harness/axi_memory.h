// Device memory as the accelerator sees it: an AXI4 subordinate with a pipelined latency.
//
// Each direction moves one beat a cycle and holds up to 32 bursts, answered in order. A read's
// first beat comes `latency` cycles after its address, and a write's response as long after its
// last beat. What the memory drives depends on its state alone, so a cycle needs one evaluation of
// the design.
#pragma once

#include "axi_rules.h"
#include "storage.h"

constexpr unsigned most_bursts = 32;
constexpr uint32_t okay = 0, decode_error = 3;

template <class Item, unsigned Capacity> class Queue {
public:
    unsigned size() const { return tail - head; }
    bool full() const { return size() == Capacity; }
    Item &front() { return items[head % Capacity]; }
    void push(const Item &item) { items[tail++ % Capacity] = item; }
    void pop() { head++; }

private:
    static_assert((Capacity & (Capacity - 1)) == 0, "the counters must wrap on a multiple");
    Item items[Capacity];
    unsigned head = 0, tail = 0;
};

// Seeded pauses, from SplitMix64: the standard library's distributions differ between platforms.
class Stalls {
public:
    Stalls(double chance, uint64_t seed) : threshold(uint64_t(chance * 0x1p32)), state(seed) {}

    bool next() {
        if (!threshold)
            return false;
        uint64_t bits = state += 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return bits >> 32 < threshold;
    }

private:
    uint64_t threshold, state;
};

// What the two directions share.
struct Memory {
    Storage storage;
    uint64_t latency;
    Stalls stalls;
};

class ReadPort {
public:
    // Takes the transfers of edge number `now`, and drives the pins for the next edge.
    void clock(Pins &pins, uint64_t now, Memory &memory, Failure &failure) {
        Burst asked{pins.m_axi_araddr, pins.m_axi_arlen, pins.m_axi_arsize, pins.m_axi_arburst,
                    pins.m_axi_arid};
        if (addresses.watch(pins.m_axi_arvalid, pins.m_axi_arready, asked, failure)) {
            asked.check("ar", failure);
            reads.push({asked, now + memory.latency});
        }
        if (pins.m_axi_rvalid && pins.m_axi_rready) {
            pins.m_axi_rvalid = 0;
            if (++beat == reads.front().burst.beats())
                reads.pop(), beat = 0;
        }
        pins.m_axi_arready = !reads.full() && !memory.stalls.next();
        if (!pins.m_axi_rvalid && reads.size() && reads.front().due <= now + 1 &&
            !memory.stalls.next())
            offer(pins, reads.front().burst, memory.storage);
    }

private:
    struct Read {
        Burst burst;
        uint64_t due;
    };

    void offer(Pins &pins, const Burst &burst, const Storage &storage) const {
        uint64_t address = burst.word_address(beat);
        auto *data = reinterpret_cast<uint8_t *>(&pins.m_axi_rdata);
        if (storage.holds(address))
            storage.read(address, data, bus_bytes);
        else
            std::memset(data, 0, bus_bytes);
        pins.m_axi_rresp = storage.holds(address) ? okay : decode_error;
        pins.m_axi_rid = burst.id;
        pins.m_axi_rlast = beat == burst.length;
        pins.m_axi_rvalid = 1;
    }

    Handshake<Burst> addresses{"ar"};
    Queue<Read, most_bursts> reads;
    unsigned beat = 0;
};

class WritePort {
public:
    // Takes the transfers of edge number `now`, and drives the pins for the next edge.
    void clock(Pins &pins, uint64_t now, Memory &memory, Failure &failure) {
        Burst asked{pins.m_axi_awaddr, pins.m_axi_awlen, pins.m_axi_awsize, pins.m_axi_awburst,
                    pins.m_axi_awid};
        if (addresses.watch(pins.m_axi_awvalid, pins.m_axi_awready, asked, failure)) {
            asked.check("aw", failure);
            bursts.push(asked);
        }
        WriteBeat sent;
        std::memcpy(sent.data, &pins.m_axi_wdata, sizeof sent.data);
        std::memcpy(sent.strobes, &pins.m_axi_wstrb, sizeof sent.strobes);
        sent.last = pins.m_axi_wlast;
        if (data.watch(pins.m_axi_wvalid, pins.m_axi_wready, sent, failure))
            beats.push(sent);
        if (bursts.size() && beats.size())
            store(now, memory, failure);
        if (pins.m_axi_bvalid && pins.m_axi_bready)
            pins.m_axi_bvalid = 0, responses.pop();

        bool room = bursts.size() + responses.size() < most_bursts;
        pins.m_axi_awready = room && !memory.stalls.next();
        pins.m_axi_wready = !beats.full() && !memory.stalls.next();
        if (!pins.m_axi_bvalid && responses.size() && responses.front().due <= now + 1 &&
            !memory.stalls.next()) {
            pins.m_axi_bresp = responses.front().code;
            pins.m_axi_bid = responses.front().id;
            pins.m_axi_bvalid = 1;
        }
    }

private:
    struct Response {
        uint32_t code, id;
        uint64_t due;
    };

    void store(uint64_t now, Memory &memory, Failure &failure) {
        const Burst &burst = bursts.front();
        const WriteBeat &sent = beats.front();
        bool last = beat == burst.length;
        if (sent.last != last)
            failure.report(broken, "wlast is %u on beat %u of %u of the burst at awaddr 0x%x",
                           sent.last, beat + 1, burst.beats(), burst.address);
        // A burst stays within 4 KiB and the memory ends on such a boundary: all in, or all out.
        uint64_t address = burst.word_address(beat);
        bool inside = memory.storage.holds(address);
        if (uint8_t *word = inside ? memory.storage.touch(address) : nullptr) {
            for (unsigned lane = 0; lane < bus_bytes; lane++)
                word[lane] = sent.writes(lane) ? sent.data[lane] : word[lane];
        } else if (inside) {
            failure.report(host_out_of_memory, "the host has no memory left for the device's");
        }
        beats.pop(), beat++;
        if (last) {
            responses.push({inside ? okay : decode_error, burst.id, now + memory.latency});
            bursts.pop(), beat = 0;
        }
    }

    Handshake<Burst> addresses{"aw"};
    Handshake<WriteBeat> data{"w"};
    Queue<Burst, most_bursts> bursts;
    // AXI lets data run ahead of its address.
    Queue<WriteBeat, 2> beats;
    Queue<Response, most_bursts> responses;
    unsigned beat = 0;
};
