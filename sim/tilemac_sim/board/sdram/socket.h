// The place for a chip beside a simulated board. The board's own pins say whether it has one.
#pragma once

#include "chip.h"
#include "design.h"

class Socket {
public:
    Socket() = default;
    Socket(const Socket &) = delete;
    ~Socket() { delete chip; }

    Chip *chip = nullptr;

    // Puts a new chip in, unless the board has block RAM. A wiring's zeros are filled in.
    void fit(Pins &pins, Wiring wiring) {
        if (!pins.chip_khz)
            return;
        // The PLL's oscillator runs near 600 MHz, and has eight steps a cycle.
        if (!wiring.steps)
            wiring.steps = 8 * std::lround(600e3 / pins.chip_khz);
        if (!wiring.column_bits)
            wiring.column_bits = pins.chip_column_bits;
        delete chip;
        chip = new Chip(1e6 / pins.chip_khz, wiring);
        pins.chip_phase_steps = wiring.steps;
    }

    void clock(Pins &pins, Failure &failure) {
        if (!chip)
            return;
        Lines lines{pins.chip_pins_enable,  pins.chip_pins_ras,  pins.chip_pins_cas,
                    pins.chip_pins_we,      pins.chip_pins_bank, pins.chip_pins_address,
                    pins.chip_pins_mask,    pins.chip_pins_drive, pins.chip_pins_written,
                    pins.chip_phase_step};
        pins.chip_pins_read = chip->clock(lines, failure);
    }
};
