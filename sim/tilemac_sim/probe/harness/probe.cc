// The ordinary harness around a model whose signals and memories Python can find by name.
#include "cxxrtl.cc"
#include "harness.cc"
#include "tap.h"

// A signal, or a memory of `depth` words that lie `stride` bytes apart.
struct Member {
    const char *name;
    uint64_t offset, bits, depth, stride;
};

// Generated from the model: MEMBERS, which ends with one that has no name.
#include "members.h"

namespace {

struct Probed : Design {
    Model top;
    const uint64_t &now;
    Tap *taps = nullptr;

    explicit Probed(const uint64_t &now) : now(now) {}
    ~Probed() override {
        for (Tap *tap = taps; tap; tap = tap->next)
            std::free(tap->rows), tap->rows = nullptr;
    }

    const char *cycle(Pins &pins) override {
        EACH_INPUT(DRIVE)
        top.p_clk.set(0);
        for (int pass = 0; !SETTLES_IN_ONE_PASS && (top.eval(), top.commit()); pass++)
            if (pass == 1000)
                return "the logic does not settle: there is a combinational loop";
        top.prev_p_clk.set(0), top.p_clk.set(1);
        top.eval();
        EACH_OUTPUT(SAMPLE)
        // Until `commit`, registers hold the values from which the logic was just computed.
        for (Tap *tap = taps; tap; tap = tap->next)
            tap->sample(reinterpret_cast<const uint8_t *>(&top), now);
        top.commit();
        return nullptr;
    }

    bool flush() override { return true; }
};

Probed &probed(System *system) { return *static_cast<Probed *>(system->design); }

} // namespace

EXPORT const Member *probe_members() { return MEMBERS; }

// Puts a probed design in a new system, and returns where its members' offsets start.
EXPORT void *probe_attach(System *system) {
    delete system->design;
    system->design = new Probed(system->now);
    system->reset();
    return &probed(system).top;
}

// Taps are sampled in the order of their adding.
EXPORT void probe_add(System *system, Tap *tap) {
    Tap **link = &probed(system).taps;
    while (*link)
        link = &(*link)->next;
    *link = tap;
}

EXPORT void probe_remove(System *system, Tap *tap) {
    Tap **link = &probed(system).taps;
    while (*link != tap)
        link = &(*link)->next;
    *link = tap->next;
    // A stop may have called this, in the midst of a walk that will still visit the tap.
    tap->end_cycle = 0;
    std::free(tap->rows), tap->rows = nullptr;
}
