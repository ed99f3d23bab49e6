// The system around the accelerator: the reference memory, and a host.
#include "axi_memory.h"
#include "design.h"

struct Outside {
    Memory memory;
    ReadPort reads{};
    WritePort writes{};

    void clock(Pins &pins, uint64_t now, Failure &failure) {
        reads.clock(pins, now, memory, failure);
        writes.clock(pins, now, memory, failure);
    }
};

#include "host.h"

EXPORT System *sim_open(uint64_t memory_bytes, uint64_t latency, double stall, uint64_t seed,
                        const char *vcd_path) {
    Design *design = Design::create(vcd_path);
    if (!design)
        return nullptr;
    auto *system = new System{design, {{Storage(memory_bytes), latency, Stalls(stall, seed)}}};
    system->reset();
    return system;
}

EXPORT Status sim_read_memory(System *system, uint64_t address, uint8_t *into, uint64_t count) {
    system->outside.memory.storage.read(address, into, count);
    return system->failure.status;
}

EXPORT Status sim_write_memory(System *system, uint64_t address, const uint8_t *data,
                               uint64_t count) {
    if (!system->outside.memory.storage.write(address, data, count))
        system->failure.report(host_out_of_memory, "the host has no memory left for the device's");
    return system->failure.status;
}
