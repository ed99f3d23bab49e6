// A Design simulated by the C++ that Yosys writes.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "design.h"
#include "model.cc"

#if TRACE
#include <cxxrtl/cxxrtl_vcd.h>
#endif

namespace {

template <size_t Bits> cxxrtl::value<Bits> &present(cxxrtl::value<Bits> &port) { return port; }
template <size_t Bits> cxxrtl::value<Bits> &present(cxxrtl::wire<Bits> &port) { return port.curr; }

template <size_t Bits> void drive(cxxrtl::value<Bits> &port, const void *pin) {
    std::memcpy(port.data, pin, sizeof port.data);
}

template <size_t Bits> void drive(cxxrtl::wire<Bits> &port, const void *pin) {
    drive(port.curr, pin);
    drive(port.next, pin);
}

class Cxxrtl : public Design {
public:
    const char *cycle(Pins &pins) override {
#define DRIVE(name, member) drive(top.member, &pins.name);
        EACH_INPUT(DRIVE)
        // One pass computes both the outputs and the registers' next values, unless Yosys found
        // no order for the logic in which every signal comes before its readers.
        if (!SETTLES_IN_ONE_PASS || TRACE) {
            if (!settle(0))
                return "the logic does not settle: there is a combinational loop";
        }
        top.prev_p_clk.set(false);
        top.p_clk.set(true);
        top.eval();
#define SAMPLE(name, member) std::memcpy(&pins.name, present(top.member).data, sizeof pins.name);
        EACH_OUTPUT(SAMPLE)
        cxxrtl::observer nobody;
        top.commit(nobody);
        if (TRACE)
            settle(1);
        return nullptr;
    }

#if TRACE
    explicit Cxxrtl(std::FILE *file) : file(file) {
        top.debug_info(&signals, nullptr, "top ");
        writer.timescale(1, "ns");
        writer.add_without_memories(signals);
    }

    ~Cxxrtl() override {
        flush();
        std::fclose(file);
    }

    bool flush() override {
        std::fwrite(writer.buffer.data(), 1, writer.buffer.size(), file);
        writer.buffer.clear();
        return std::fflush(file) == 0 && !std::ferror(file);
    }
#else
    bool flush() override { return true; }
#endif

private:
    bool settle(bool clock) {
        constexpr int most_passes = 1000;
        top.p_clk.set(clock);
        for (int pass = 0; pass < most_passes; pass++) {
            bool settled = top.eval();
            if (!top.commit() || settled) {
#if TRACE
                writer.sample(time);
                time += HALF_PERIOD_NS;
#endif
                return true;
            }
        }
        return false;
    }

    cxxrtl_design::TOP top;
#if TRACE
    std::FILE *file;
    cxxrtl::debug_items signals;
    cxxrtl::vcd_writer writer;
    uint64_t time = 0;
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

#if !LINKS_LIBCXX
// All that the model needs of the C++ library, which zig would otherwise spend a minute building.
void *operator new(std::size_t size) { return std::malloc(size); }
void *operator new[](std::size_t size) { return std::malloc(size); }
void operator delete(void *block) noexcept { std::free(block); }
void operator delete[](void *block) noexcept { std::free(block); }
void operator delete(void *block, std::size_t) noexcept { std::free(block); }
void operator delete[](void *block, std::size_t) noexcept { std::free(block); }
extern "C" void __cxa_pure_virtual() { std::abort(); }
void std::__libcpp_verbose_abort(const char *, ...) noexcept { std::abort(); }
#endif
