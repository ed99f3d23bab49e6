// The accelerator's clock and reset, and a host on its register port. Python calls the functions at
// the end, and time passes only inside them. Whoever includes this first defines `Outside`, which
// is whatever is on the memory's pins.
#pragma once

#include "design.h"
#include "failure.h"

namespace {

constexpr unsigned reset_cycles = 4;
// The register port answers within a few cycles, whatever the engine is doing.
constexpr unsigned register_timeout = 10000;

struct System {
    Design *design;
    Outside outside;
    Pins pins{};
    uint64_t now = 0;
    Failure failure{};

    ~System() { delete design; }

    void reset() {
        pins.rst = 1;
        for (unsigned count = 0; count < reset_cycles; count++)
            design->cycle(pins);
        pins.rst = 0;
        pins.s_axi_wstrb = 0xf;
        pins.s_axi_bready = pins.s_axi_rready = 1;
    }

    void cycle() {
        if (const char *reason = design->cycle(pins))
            failure.report(broken, "%s", reason);
        outside.clock(pins, now, failure);
        now++;
    }

    void write_register(uint32_t address, uint32_t value) {
        pins.s_axi_awaddr = address, pins.s_axi_wdata = value;
        pins.s_axi_awvalid = pins.s_axi_wvalid = 1;
        for (unsigned waited = 0; waited < register_timeout && !failure.status; waited++) {
            bool sent = !pins.s_axi_awvalid && !pins.s_axi_wvalid;
            cycle();
            if (pins.s_axi_bvalid)
                return check_answer("write", address, sent, pins.s_axi_bresp);
            pins.s_axi_awvalid &= !pins.s_axi_awready;
            pins.s_axi_wvalid &= !pins.s_axi_wready;
        }
        failure.report(silent, "the register port did not answer a write of 0x%x", address);
    }

    uint32_t read_register(uint32_t address) {
        pins.s_axi_araddr = address;
        pins.s_axi_arvalid = 1;
        for (unsigned waited = 0; waited < register_timeout && !failure.status; waited++) {
            bool sent = !pins.s_axi_arvalid;
            cycle();
            if (pins.s_axi_rvalid) {
                check_answer("read", address, sent, pins.s_axi_rresp);
                return pins.s_axi_rdata;
            }
            pins.s_axi_arvalid &= !pins.s_axi_arready;
        }
        failure.report(silent, "the register port did not answer a read of 0x%x", address);
        return 0;
    }

    void check_answer(const char *access, uint32_t address, bool sent, uint32_t response) {
        if (!sent)
            failure.report(broken, "the register port answered a %s of 0x%x before accepting it",
                           access, address);
        else if (response)
            failure.report(broken, "the register port answered a %s of 0x%x with error %u", access,
                           address, response);
    }

    Status finish() {
        if (!design->flush())
            failure.report(waveform_lost, "the waveform cannot be written; the disk may be full");
        return failure.status;
    }
};

} // namespace

EXPORT void sim_close(System *system) { delete system; }

EXPORT uint64_t sim_now(System *system) { return system->now; }

EXPORT int sim_interrupt(System *system) { return system->pins.irq; }

EXPORT const char *sim_failure(System *system) { return system->failure.message; }

// Runs for at least one cycle, and then until the interrupt is high or `cycles` have passed.
EXPORT Status sim_run(System *system, uint64_t cycles) {
    for (uint64_t count = 0; count < cycles && !system->failure.status; count++) {
        system->cycle();
        if (system->pins.irq)
            break;
    }
    return system->finish();
}

EXPORT Status sim_read(System *system, const uint32_t *addresses, uint32_t *into, uint64_t count) {
    for (uint64_t index = 0; index < count; index++)
        into[index] = system->read_register(addresses[index]);
    return system->finish();
}

EXPORT Status sim_write(System *system, uint32_t address, const uint32_t *values, uint64_t count) {
    for (uint64_t index = 0; index < count; index++)
        system->write_register(address + 4 * index, values[index]);
    return system->finish();
}
