// A Design simulated by the C++ that Yosys writes.
#include <cstring>

#include "allocation.h"
#include "design.h"
#include "model.cc"

using Model = cxxrtl_design::TOP;

#if TRACE
#include "cxxrtl/waveform.h"
#endif

namespace {

// A pin is one word or an array of them, which need not be the size of the port's storage.
template <class To, class From> INLINE void copy(To &to, const From &from) {
    if constexpr (std::is_array_v<To> || std::is_array_v<From>)
        std::memcpy(&to, &from, std::min(sizeof to, sizeof from));
    else
        to = from;
}

template <size_t Bits> INLINE value<Bits> &present(value<Bits> &port) { return port; }
template <size_t Bits> INLINE value<Bits> &present(wire<Bits> &port) { return port.curr; }

class Cxxrtl : public Design {
public:
    const char *cycle(Pins &pins) override {
#define DRIVE(name, member) copy(top.member.raw, pins.name);
        EACH_INPUT(DRIVE)
        if (!SETTLES_IN_ONE_PASS && !settle())
            return "the logic does not settle: there is a combinational loop";
        // This one pass computes both the outputs and the registers' next values.
        top.prev_p_clk.set(0), top.p_clk.set(1);
        top.eval();
#define SAMPLE(name, member) copy(pins.name, present(top.member).raw);
        EACH_OUTPUT(SAMPLE)
#if TRACE
        waveform.sample(top);
#endif
        top.commit();
        return nullptr;
    }

#if TRACE
    explicit Cxxrtl(std::FILE *file) : waveform(file) {}
    bool flush() override { return waveform.flush(); }
#else
    bool flush() override { return true; }
#endif

private:
    // Needed where Yosys finds no order in which every signal is computed before it is read.
    bool settle() {
        constexpr int most_passes = 1000;
        top.p_clk.set(0);
        for (int pass = 0; pass < most_passes; pass++) {
            top.eval();
            if (!top.commit())
                return true;
        }
        return false;
    }

    Model top;
#if TRACE
    Waveform<Model> waveform;
#endif
};

} // namespace

Design *Design::create([[maybe_unused]] const char *vcd_path) {
#if TRACE
    std::FILE *file = std::fopen(vcd_path, "wb");
    return file ? new Cxxrtl(file) : nullptr;
#else
    return new Cxxrtl;
#endif
}
