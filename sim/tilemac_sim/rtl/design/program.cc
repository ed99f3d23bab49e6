// A Design simulated by a scheduled program.
#include "allocation.h"
#include "design.h"

namespace {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

// Generated from the program: `struct Model`.
#include "model.h"

class Program : public Design {
public:
    Program() { top.start(); }

    const char *cycle(Pins &pins) override {
#define DRIVE(name, member) top.member = pins.name;
        EACH_INPUT(DRIVE)
        top.step();
#define SAMPLE(name, member) pins.name = top.member;
        EACH_OUTPUT(SAMPLE)
        return nullptr;
    }

    bool flush() override { return true; }

private:
    Model top{};
};

} // namespace

Design *Design::create(const char *) { return new Program; }
