// The far end of a board's pins: a UART with a clock of its own, so that its rate can be off, and
// the clock of an Ethernet PHY.
#include "../sdram/socket.h"
#include "design.h"

namespace {

constexpr unsigned reset_cycles = 8;
constexpr unsigned stop_bit = 9;
constexpr unsigned idle_frame = 0x3ff;

struct Board {
    Design *design;
    double bit_cycles;
    Pins pins{};
    uint64_t now = 0;
    Failure failure{};
    Socket socket{};

    // When the bit being sent ends.
    double bit_end = 0;
    // When to sample the next bit of the byte being received, if `bits_sampled` is not negative.
    double sample_at = 0;
    int bits_sampled = -1;
    unsigned frame = 0;
    // The cycles that are left before the PHY's next clock edge.
    double to_rmii_edge = 0;
    bool has_phy = false;

    ~Board() { delete design; }

    // Runs one cycle. Returns whether it completed a byte, which is then `frame >> 1`.
    bool cycle() {
        if (const char *reason = design->cycle(pins))
            failure.report(broken, "%s", reason);
        socket.clock(pins, failure);
        now++;
        if (bits_sampled < 0 && !pins.tx)
            bits_sampled = 0, frame = 0, sample_at = now + bit_cycles / 2 - 1;
        if (bits_sampled < 0 || now < sample_at)
            return false;
        frame |= pins.tx << bits_sampled;
        sample_at += bit_cycles;
        bits_sampled = bits_sampled == stop_bit ? -1 : bits_sampled + 1;
        return bits_sampled < 0;
    }
};

} // namespace

EXPORT void board_reset(Board *board) {
    board->pins.rx = board->pins.rst = 1;
    board->pins.rmii_edge = board->has_phy;
    for (unsigned count = 0; count < reset_cycles; count++)
        board->design->cycle(board->pins);
    board->pins.rst = board->pins.rmii_edge = 0;
}

EXPORT Board *board_open(double bit_cycles, const Wiring *wiring) {
    auto *board = new Board{Design::create(nullptr), bit_cycles};
    board_reset(board);
    board->socket.fit(board->pins, *wiring);
    return board;
}

EXPORT void board_close(Board *board) { delete board; }

EXPORT const char *board_failure(Board *board) { return board->failure.message; }

EXPORT unsigned board_state(Board *board) {
    return board->pins.running | board->pins.busy << 1 | board->pins.fault << 2 |
           board->pins.chip_training << 3;
}

// Runs for as long as `slots` bytes take. The first `count` slots carry `sent`, and the rest are
// idle. Returns the number of bytes put in `received`, which needs room for 2 * `slots`.
EXPORT unsigned board_run(Board *board, unsigned slots, const uint8_t *sent, unsigned count,
                          uint8_t *received) {
    unsigned total = 0;
    for (unsigned slot = 0; slot < slots && !board->failure.status; slot++) {
        unsigned frame = slot < count ? 1 << stop_bit | sent[slot] << 1 : idle_frame;
        for (unsigned bit = 0; bit <= stop_bit; bit++) {
            board->pins.rx = frame >> bit & 1;
            for (board->bit_end += board->bit_cycles; board->now < board->bit_end;) {
                if (board->cycle())
                    received[total++] = board->frame >> 1;
            }
        }
    }
    return total;
}

// Runs for `edges` edges of the PHY's clock, which come every `period` cycles, with the UART idle.
// At any other time that clock is stopped. A symbol is CRS_DV or TX_EN, above two bits of data.
EXPORT void board_run_rmii(Board *board, double period, unsigned address, unsigned edges,
                           const uint8_t *sent, uint8_t *received) {
    Pins &pins = board->pins;
    pins.address = address;
    board->has_phy = true;
    for (unsigned edge = 0; edge < edges && !board->failure.status; edge++) {
        pins.crs_dv = sent[edge] >> 2;
        pins.rxd = sent[edge] & 3;
        for (board->to_rmii_edge += period; board->to_rmii_edge >= 1; board->to_rmii_edge--) {
            pins.rmii_edge = board->to_rmii_edge < 2;
            board->cycle();
        }
        received[edge] = pins.tx_en << 2 | pins.txd;
    }
    pins.rmii_edge = 0;
    board->bit_end = board->now;
}
