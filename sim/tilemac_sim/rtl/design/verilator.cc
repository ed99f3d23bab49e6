// A Design simulated by the C++ that Verilator writes.
#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

#include "Vtop.h"
#include "design.h"

#if TRACE
#include "verilated_vcd_c.h"
#endif

// Verilator's own handlers end the process, and this process is the user's Python.
void vl_fatal(const char *, int, const char *, const char *message) {
    throw std::runtime_error(message);
}
void vl_stop(const char *, int, const char *) { throw std::runtime_error("it executed $stop"); }
void vl_finish(const char *, int, const char *) { throw std::runtime_error("it executed $finish"); }

namespace {

// A port is an integer of 8 to 64 bits or an array of words, and a pin is a word or an array.
template <class To, class From> void copy(To &to, const From &from) {
    if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
        to = from;
    } else {
        static_assert(sizeof to == sizeof from);
        std::memcpy(&to, &from, sizeof to);
    }
}

// A context with no pool of threads: a pool would not survive a fork, and the model needs none.
struct Context : VerilatedContext {
    Context() {
        threads(1);
        traceEverOn(TRACE);
    }
};

#if TRACE
// Verilator takes a failed write as fatal, even in a destructor. This file only remembers one.
struct WaveformFile : VerilatedVcdFile {
    bool failed = false;

    ssize_t write(const char *bytes, ssize_t count) override {
        ssize_t written = VerilatedVcdFile::write(bytes, count);
        if (written >= 0 || errno == EINTR)
            return written;
        failed = true;
        return count;
    }
};
#endif

class Verilator : public Design {
public:
#if SCHEDULED
    Verilator() { top.eval(); } // The first call sees no edge.
#endif
    ~Verilator() override { Verilated::threadContextp(&context); }

    const char *cycle(Pins &pins) override {
        try {
#define DRIVE(name, member) copy(top.member, pins.name);
            EACH_INPUT(DRIVE)
#define SAMPLE(name, member) copy(pins.name, top.member);
#if SCHEDULED
            // A program runs a cycle at either edge, and holds the outputs from before it.
            settle(!top.clk);
            EACH_OUTPUT(SAMPLE)
#else
            settle(0);
            EACH_OUTPUT(SAMPLE)
            settle(1);
#endif
            return nullptr;
        } catch (const std::exception &error) {
            failure = error.what();
            return failure.c_str();
        }
    }

#if TRACE
    bool open(const char *path) {
        top.trace(&writer, /*levels=*/99);
        writer.open(path);
        return writer.isOpen();
    }

    bool flush() override {
        writer.flush();
        return !file.failed;
    }
#else
    bool open(const char *) { return true; }
    bool flush() override { return true; }
#endif

private:
    void settle(bool clock) {
        top.clk = clock;
        top.eval();
#if TRACE
        writer.dump(context.time());
        context.timeInc(HALF_PERIOD_NS);
#endif
    }

    Context context;
    Vtop top{&context};
    std::string failure;
#if TRACE
    WaveformFile file;
    VerilatedVcdC writer{&file};
#endif
};

} // namespace

Design *Design::create(const char *vcd_path) {
    auto design = std::make_unique<Verilator>();
    return design->open(vcd_path) ? design.release() : nullptr;
}
