// A board's accelerator and memory, with a host that is in no need of a link.
#include <cstring>

#include "../sdram/socket.h"

struct Outside {
    Socket socket;

    void clock(Pins &pins, uint64_t, Failure &failure) { socket.clock(pins, failure); }
};

#include "../../rtl/harness/host.h"

namespace {

// Far more than the sweep takes at any clock.
constexpr unsigned training_timeout = 1 << 20;

// The chip's own bytes, or null if copies must go by the link's port: block RAM is inside the
// design, and a planted fault is on the way.
uint8_t *cells(System *system) {
    Chip *chip = system->outside.socket.chip;
    bool sound = chip && !chip->faulty && !chip->wiring.bad_bits;
    return sound ? reinterpret_cast<uint8_t *>(chip->cells) : nullptr;
}

// Its cycles are not counted.
void copy_by_port(System *system, uint64_t address, const uint8_t *data, uint8_t *into,
                  uint64_t count) {
    Pins &pins = system->pins;
    uint64_t start = system->now, asked = 0, answered = 0;
    while (answered < count && !system->failure.status) {
        pins.host_request_valid = asked < count;
        pins.host_request_payload[0] = address + asked;
        pins.host_request_payload[1] = data && asked < count ? 1 | data[asked] << 1 : 0;
        system->cycle();
        asked += pins.host_request_valid && pins.host_request_ready;
        if (pins.host_answer_valid && into)
            into[answered] = pins.host_answer_payload;
        answered += pins.host_answer_valid;
    }
    system->now = start;
}

} // namespace

// The board's time starts once its memory is fit for use.
EXPORT System *board_open(const Wiring *wiring, const char *vcd_path) {
    Design *design = Design::create(vcd_path);
    if (!design)
        return nullptr;
    auto *system = new System{design};
    system->reset();
    system->outside.socket.fit(system->pins, *wiring);
    while (system->pins.chip_training && system->now < training_timeout)
        system->cycle();
    if (system->pins.chip_training)
        system->failure.report(silent, "the SDRAM's training never ended");
    system->now = 0;
    return system;
}

EXPORT Status sim_read_memory(System *system, uint64_t address, uint8_t *into, uint64_t count) {
    if (uint8_t *bytes = cells(system))
        std::memcpy(into, bytes + address, count);
    else
        copy_by_port(system, address, nullptr, into, count);
    return system->failure.status;
}

EXPORT Status sim_write_memory(System *system, uint64_t address, const uint8_t *data,
                               uint64_t count) {
    if (uint8_t *bytes = cells(system))
        std::memcpy(bytes + address, data, count);
    else
        copy_by_port(system, address, data, nullptr, count);
    return system->failure.status;
}
