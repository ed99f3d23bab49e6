// The ordinary harness, with a digest of each output in every cycle. It serves one design at a time.
#include "design.h"

static uint64_t digest;

// The harness takes this for a Design.
struct Digested {
    Design *design;

    static Digested *create(const char *vcd_path) {
        digest = 0;
        return new Digested{Design::create(vcd_path)};
    }
    ~Digested() { delete design; }

    const char *cycle(Pins &pins) {
        const char *failure = design->cycle(pins);
        auto add = [](const auto &pin) {
            for (unsigned index = 0; index < sizeof pin / 4; index++) {
                uint32_t word = reinterpret_cast<const uint32_t *>(&pin)[index];
                digest = ((digest << 5 | digest >> 59) ^ word) * 0x9e3779b97f4a7c15;
            }
        };
#define ADD(name, member) add(pins.name);
        EACH_OUTPUT(ADD)
        return failure;
    }

    bool flush() { return design->flush(); }
};

#define Design Digested
#include "../harness/harness.cc" // From the folder of design.h.

EXPORT uint64_t pins_digest() { return digest; }
