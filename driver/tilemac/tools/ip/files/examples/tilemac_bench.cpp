// The system around the block: a clock, a manager on its register port and a memory on its other.
// SPDX-License-Identifier: Apache-2.0
#include "tilemac_bench.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>

#include "Vtilemac.h"

namespace {

constexpr uint32_t BEAT_BYTES = TM_CONFIG_BUS_BITS / 8;
constexpr int RESET_CYCLES = 4, ACCESS_CYCLES = 1000, SLEEP_CYCLES = 5000;

struct Burst {
    uint32_t address, beats;
};

// What has no reset and no initial value starts as noise, as it does in a chip. The variable
// TM_BENCH_SEED chooses other noise.
struct Context : VerilatedContext {
    Context() {
        threads(1);
        randReset(2);
        const char *seed = std::getenv("TM_BENCH_SEED");
        randSeed(seed ? std::atoi(seed) : 1);
    }
};

class System {
public:
    System() { reset(); }

    uint32_t cycles = 0;
    bool stalled = false;

    uint8_t &at(uint32_t address) {
        return pages[address / TM_PAGE_BYTES][address % TM_PAGE_BYTES];
    }

    void reset() {
        top.s_axi_awvalid = top.s_axi_wvalid = top.s_axi_arvalid = 0;
        top.s_axi_awprot = top.s_axi_arprot = 0;
        top.s_axi_bready = top.s_axi_rready = 1;
        top.m_axi_rid = top.m_axi_bid = top.m_axi_rresp = top.m_axi_bresp = 0;
        top.rst = 1;
        for (int n = 0; n < RESET_CYCLES; n++) {
            reads.clear(), writes.clear(), responses = 0;
            cycle();
        }
        top.rst = 0;
    }

    uint32_t read(uint32_t offset) {
        top.s_axi_araddr = offset;
        top.s_axi_arvalid = 1;
        return finish_access(offset);
    }

    void write(uint32_t offset, uint32_t value) {
        top.s_axi_awaddr = offset;
        top.s_axi_wdata = value;
        top.s_axi_wstrb = 0xf;
        top.s_axi_awvalid = top.s_axi_wvalid = 1;
        finish_access(offset);
    }

    void sleep() {
        for (int n = 0; n < SLEEP_CYCLES && !top.irq; n++)
            cycle();
    }

private:
    // Every output of the register port is a flip-flop, so it can be read between cycles.
    uint32_t finish_access(uint32_t offset) {
        for (int n = 0; n < ACCESS_CYCLES; n++) {
            bool ar = top.s_axi_arready, aw = top.s_axi_awready, w = top.s_axi_wready;
            bool answered = top.s_axi_rvalid || top.s_axi_bvalid;
            bool refused = top.s_axi_rvalid ? top.s_axi_rresp : top.s_axi_bresp;
            uint32_t data = top.s_axi_rdata;
            cycle();
            top.s_axi_arvalid &= !ar, top.s_axi_awvalid &= !aw, top.s_axi_wvalid &= !w;
            if (answered && !refused)
                return data;
        }
        std::fprintf(stderr, "the access to register %#x failed\n", offset);
        std::exit(1);
    }

    void cycle() {
        offer();
        top.clk = 0;
        top.eval();
        if (!top.rst)
            accept();
        top.clk = 1;
        top.eval();
        cycles++;
    }

    // The memory's side of each channel. Once valid, an answer stays until it is taken.
    void offer() {
        top.m_axi_arready = top.m_axi_awready = 1;
        top.m_axi_wready = !writes.empty() && !stalled;
        top.m_axi_bvalid = responses && (!stalled || b_waits);
        top.m_axi_rvalid = !reads.empty() && (!stalled || r_waits);
        if (top.m_axi_rvalid && !r_waits) {
            std::memcpy((void *)&top.m_axi_rdata, &at(reads.front().address), BEAT_BYTES);
            top.m_axi_rlast = reads.front().beats == 1;
        }
    }

    void accept() {
        r_waits = top.m_axi_rvalid && !top.m_axi_rready;
        b_waits = top.m_axi_bvalid && !top.m_axi_bready;
        if (top.m_axi_rvalid && top.m_axi_rready)
            advance(reads);
        if (top.m_axi_bvalid && top.m_axi_bready)
            responses--;
        if (top.m_axi_wvalid && top.m_axi_wready) {
            auto data = reinterpret_cast<const uint8_t *>(&top.m_axi_wdata);
            for (uint32_t n = 0; n < BEAT_BYTES; n++)
                if (top.m_axi_wstrb >> n & 1)
                    at(writes.front().address + n) = data[n];
            responses += advance(writes);
        }
        if (top.m_axi_arvalid)
            reads.push_back({top.m_axi_araddr & -BEAT_BYTES, top.m_axi_arlen + 1u});
        if (top.m_axi_awvalid)
            writes.push_back({top.m_axi_awaddr & -BEAT_BYTES, top.m_axi_awlen + 1u});
    }

    // Goes on to the next beat, and says whether that ended the burst.
    static bool advance(std::deque<Burst> &bursts) {
        bursts.front().address += BEAT_BYTES;
        if (--bursts.front().beats)
            return false;
        bursts.pop_front();
        return true;
    }

    Context context;
    Vtilemac top{&context};
    std::map<uint32_t, std::array<uint8_t, TM_PAGE_BYTES>> pages;
    std::deque<Burst> reads, writes;
    uint32_t responses = 0;
    bool r_waits = false, b_waits = false;
};

System &rtl() {
    static System *system = new System;
    return *system;
}

// The program's own data is in the middle of the device's 4 GiB.
uintptr_t bus_address(void *, const void *pointer) {
    uintptr_t middle = reinterpret_cast<uintptr_t>(&tm_bench) / TM_PAGE_BYTES * TM_PAGE_BYTES;
    return reinterpret_cast<uintptr_t>(pointer) - middle + 0x80000000u;
}

void clean(void *, const void *start, size_t bytes) {
    for (size_t n = 0; n < bytes; n++)
        rtl().at(bus_address(nullptr, start) + n) = static_cast<const uint8_t *>(start)[n];
}

void invalidate(void *, void *start, size_t bytes) {
    for (size_t n = 0; n < bytes; n++)
        static_cast<uint8_t *>(start)[n] = rtl().at(bus_address(nullptr, start) + n);
}

uint32_t read_register(void *, uint32_t offset) { return rtl().read(offset); }
void write_register(void *, uint32_t offset, uint32_t value) { rtl().write(offset, value); }
uint32_t now(void *) { return rtl().cycles; }
void await_interrupt(void *) { rtl().sleep(); }

} // namespace

const tm_platform tm_bench = {
    read_register, write_register, 3 * TM_WATCHDOG_CYCLES, now, await_interrupt,
    clean,         invalidate,     bus_address,            nullptr,
};

void tm_bench_reset() { rtl().reset(); }
void tm_bench_stall(int stalled) { rtl().stalled = stalled; }
