// An SDRAM chip of 16 bits and four banks, and the wires to it. It stops a simulation that breaks a
// rule of the data sheets. Each time is the slowest of the chips that a ULX3S may carry.
//
// The chip's clock comes `phase` after the FPGA's. Too near the FPGA's edge, commands are garbled,
// and the chip is lost until it has been started again. A word that is read is right only if the
// FPGA's edge falls inside its valid window. Anything else on the data lines is noise.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "../../rtl/harness/failure.h"

// What is on the lines in one cycle. The commands' lines are active high here.
struct Lines {
    uint32_t enable, ras, cas, we, bank, address, mask, drive, written, step;
};

// A line's bit: DQ0 to DQ15, A0 to A12, BA0 and BA1, DQM0 and DQM1.
constexpr unsigned address_line = 16, bank_line = 29, mask_line = 31;

// The same fields as in wiring.py.
struct Wiring {
    // The PLL's steps in a cycle, and how long before the FPGA's edge the chip's is at first.
    uint64_t steps;
    double lead_ns;
    // Out through one of the FPGA's pads, along the board and back, and in through another.
    double trip_ns;
    uint64_t column_bits;
    // Faults: sets of lines, and bits of one word that always read as 1.
    uint64_t stuck_low, stuck_high, shorted, bad_word, bad_bits;
};

class Chip {
public:
    Chip(double period_ns, const Wiring &wiring)
        : wiring(wiring), period(period_ns),
          cells(static_cast<uint16_t *>(std::calloc(banks * rows << wiring.column_bits, 2))) {}
    Chip(const Chip &) = delete;
    ~Chip() { std::free(cells); }

    const Wiring wiring;
    const bool faulty = wiring.stuck_low | wiring.stuck_high | wiring.shorted;
    const double period;
    // By row, then bank, then column.
    uint16_t *const cells;

    double phase() const {
        return std::fmod(period - wiring.lead_ns + steps_taken * period / wiring.steps, period);
    }

    // One edge of the chip's clock. Returns what the FPGA finds on the data lines a cycle later.
    uint16_t clock(Lines lines, Failure &failure) {
        this->failure = &failure;
        now = ++cycle * period;
        if (stepping && !lines.step)
            steps_taken++, late = phase();
        stepping = lines.step;
        if (faulty)
            damage(lines);

        if (!lines.enable)
            power_up();
        else if (unsigned command = lines.ras << 2 | lines.cas << 1 | lines.we) {
            if (late < setup_ns + skew_ns || late > period - hold_ns - skew_ns)
                lose();
            else
                obey(command, lines);
        }
        if (started)
            check_deadlines();
        return answer(lines);
    }

private:
    static constexpr unsigned banks = 4, rows = 8192, start_up_refreshes = 8, all_banks = 1 << 10;
    static constexpr double tRP = 20, tRCD = 20, tRAS = 45, tRC = 67.5, tRRD = 15, tWR = 20;
    static constexpr double tRFC = 70, tRAS_most = 100e3, tREF = 64e6, pause_ns = 200e3;
    static constexpr double tAC = 6, tOH = 2.5, tHZ = 6;
    static constexpr double setup_ns = 1.5, hold_ns = 0.8, skew_ns = 0.5;
    static constexpr double never = -1e18, rounding = 1e-3;
    enum { burst_stop = 1, read, write, activate, precharge, refresh, set_mode };

    struct Bank {
        // At power-up a bank's state is unknown, so it counts as open.
        bool open = true;
        uint32_t row = 0;
        double activated = never, precharged = never, written = never;
    };
    // What the chip puts out from one edge to the next.
    struct Output {
        uint16_t word = 0, driven = 0;
    };

    Failure *failure = nullptr;
    uint64_t cycle = 0, steps_taken = 0, noise_state = 1;
    bool stepping = false;
    double now = 0, late = phase();

    Bank bank[banks];
    Output outputs[8];
    double powered = 0, activated = never, refreshed = never, mode_set = never;
    unsigned latency = 0, refreshes = 0;
    bool started = false, lost = false;
    // When each row was last refreshed. The oldest is at `next_row`.
    double row_refreshed[rows];
    unsigned next_row = 0;

    uint16_t noise() {
        noise_state = noise_state * 6364136223846793005 + 1442695040888963407;
        return noise_state >> 48;
    }

    // Shorted lines are all low if any is.
    uint64_t damaged(uint64_t lines) const {
        if (~lines & wiring.shorted)
            lines &= ~wiring.shorted;
        return lines & ~wiring.stuck_low | wiring.stuck_high;
    }

    void damage(Lines &lines) const {
        uint64_t all = damaged(lines.written | lines.address << address_line |
                               lines.bank << bank_line | uint64_t{lines.mask} << mask_line);
        lines.written = all & 0xffff, lines.address = all >> address_line & (rows - 1);
        lines.bank = all >> bank_line & 3, lines.mask = all >> mask_line & 3;
    }

    void lose() {
        lost = true, started = false, latency = refreshes = 0;
        for (Bank &each : bank)
            each = Bank{};
    }

    void power_up() {
        lose();
        lost = false, powered = now;
    }

    // The controller is not to blame for what a bad phase or a broken line makes of its commands.
    bool require(bool kept, const char *rule) {
        if (!kept && !lost && !faulty)
            failure->report(broken, "the SDRAM's rule is broken: %s", rule);
        return kept;
    }

    void require_gap(double since, double ns, const char *rule) {
        require(now - since >= ns - rounding, rule);
    }

    void check_deadlines() {
        require(now - row_refreshed[next_row] <= tREF, "tREF, every row is refreshed in 64 ms");
        for (const Bank &each : bank)
            require(!each.open || now - each.activated <= tRAS_most, "tRAS, a row closes in 100 us");
    }

    void obey(unsigned command, const Lines &lines) {
        require_gap(powered, pause_ns, "the pause of 200 us after power-up");
        require_gap(refreshed, tRFC, "tRFC, from REFRESH to any command");
        require_gap(mode_set, 2 * period, "tMRD, from setting the mode to any command");
        switch (command) {
        case precharge:
            for (unsigned number = 0; number < banks; number++) {
                if (number == lines.bank || lines.address & all_banks)
                    close(bank[number]);
            }
            return;
        case activate:
            return open(bank[lines.bank], lines.address);
        case read:
        case write:
            return access(command, lines);
        case refresh:
            require_idle();
            refreshes++, refreshed = row_refreshed[next_row] = now;
            next_row = (next_row + 1) % rows;
            return;
        case set_mode:
            require_idle();
            return take_mode(lines);
        }
    }

    void close(Bank &one) {
        if (!one.open)
            return;
        require_gap(one.activated, tRAS, "tRAS, from ACTIVATE to PRECHARGE");
        require_gap(one.written, std::fmax(tWR, 2 * period), "tWR, from WRITE to PRECHARGE");
        one.open = false, one.precharged = now;
    }

    void open(Bank &one, uint32_t row) {
        require(started, "start-up, with eight refreshes and the mode before any ACTIVATE");
        require(!one.open, "only a closed bank is activated");
        require_gap(one.activated, tRC, "tRC, from ACTIVATE to the next in its bank");
        require_gap(one.precharged, tRP, "tRP, from PRECHARGE to ACTIVATE");
        require_gap(activated, tRRD, "tRRD, from ACTIVATE to the next in any bank");
        one.open = true, one.row = row, one.activated = activated = now;
    }

    void require_idle() {
        for (const Bank &each : bank) {
            require(!each.open, "every bank is closed for a REFRESH or a new mode");
            require_gap(each.activated, tRC, "tRC, from ACTIVATE to a REFRESH or a new mode");
            require_gap(each.precharged, tRP, "tRP, from PRECHARGE to a REFRESH or a new mode");
        }
    }

    void take_mode(const Lines &lines) {
        unsigned wanted = lines.address >> 4 & 7;
        bool legal = (wanted == 2 || wanted == 3) && !(lines.address & 0x184);
        require(legal && !lines.bank && !(lines.address >> 10), "the mode is not a reserved one");
        // The mask hides the rest of a longer burst, which only a broken line asks for.
        require(!(lines.address & 7), "bursts are of one word, which is all that is modelled");
        require(wanted != 2 || period >= 10 - rounding, "tCK, up to 100 MHz at a CAS latency of 2");
        require(period >= 7.5 - rounding, "tCK, up to 133 MHz");
        mode_set = now, latency = wanted;
        bool was_started = started;
        started = legal && refreshes >= start_up_refreshes;
        if (started && !was_started) {
            lost = false;
            for (double &time : row_refreshed)
                time = now;
        }
    }

    void access(unsigned command, const Lines &lines) {
        Bank &one = bank[lines.bank];
        if (!require(started && one.open, "READ and WRITE need an open row"))
            return;
        require_gap(one.activated, tRCD, "tRCD, from ACTIVATE to READ or WRITE");
        if (!require(!(lines.address & all_banks), "no auto-precharge, which is not modelled"))
            one.open = false;
        uint64_t column = lines.address & ((1 << wiring.column_bits) - 1);
        uint64_t index = (one.row * banks + lines.bank) << wiring.column_bits | column;
        if (command == read) {
            uint16_t word = cells[index] | (index == wiring.bad_word ? wiring.bad_bits : 0);
            output(latency - 1) = {word, 0xffff};
        } else {
            require(lines.drive, "the FPGA drives the data lines for a WRITE");
            cells[index] = cells[index] & masked(lines) | lines.written & ~masked(lines);
            one.written = now;
        }
    }

    static uint16_t masked(const Lines &lines) {
        return (lines.mask & 1) * 0xff | (lines.mask >> 1) * 0xff00;
    }

    Output &output(int cycles_from_now) { return outputs[(cycle + cycles_from_now) % 8]; }

    uint16_t answer(const Lines &lines) {
        output(1).driven &= ~masked(lines);
        output(3) = {};
        bool lingers = output(-2).driven && late + tHZ > period;
        require(!lines.drive || !(output(0).driven || output(-1).driven || lingers),
                "tHZ, the FPGA stays off the data lines until the chip has left them");

        // The FPGA samples two cycles after the start of this one.
        Output seen;
        for (int edge = -1; edge <= 1; edge++) {
            double arrival = edge * period + late + wiring.trip_ns;
            if (arrival + tAC <= 2 * period && 2 * period <= arrival + period + tOH)
                seen = output(edge);
        }
        uint16_t word = seen.word & seen.driven | noise() & ~seen.driven;
        return faulty ? damaged(~uint64_t{0xffff} | word) : word;
    }
};
