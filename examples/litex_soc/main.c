/* Runs a model from bare metal on each of some inputs, and prints its outputs on the UART. */
#include "csr.h"
#include "mem.h"
#include "soc.h"

#include "net.h"

#define WORD(address) (*(volatile uint32_t *)(address))

/* From inputs.c, which run.py writes. */
extern const unsigned input_count;
extern const uint8_t inputs[];

/* ---- All that the driver needs of this SoC. Its CPU has no cache. ---- */

/* `volatile` does not keep a compiler from moving the arena's accesses past a register's. A CPU
 * that reorders them itself needs its fence here too. */
#define BARRIER() __asm__ volatile("" : : : "memory")

static uint32_t read_register(void *base, uint32_t offset)
{
    uint32_t value = WORD((uintptr_t)base + offset);
    BARRIER();
    return value;
}

static void write_register(void *base, uint32_t offset, uint32_t value)
{
    BARRIER();
    WORD((uintptr_t)base + offset) = value;
}

static uint32_t cycles(void *base)
{
    (void)base;
    WORD(CSR_TIMER0_UPTIME_LATCH_ADDR) = 1;
    return WORD(CSR_TIMER0_UPTIME_CYCLES_ADDR + 4);
}

/* This CPU cannot sleep, so it watches its pending interrupts, which keeps it off the device. */
static void await_interrupt(void *base)
{
    uint32_t pending = 0;
    (void)base;
    for (int n = 0; n < 1000 && !(pending & 1u << TILEMAC_INTERRUPT); n++)
        __asm__ volatile("csrr %0, 0xfc0" : "=r"(pending));
}

static const struct tm_platform platform = {
    .read_register = read_register,
    .write_register = write_register,
    .timeout = 3 * TM_WATCHDOG_CYCLES,
    .now = cycles,
    .sleep = await_interrupt,
    .user = (void *)TILEMAC_BASE,
};

/* ---- The application ---- */

static void print(const char *text)
{
    for (; *text; text++) {
        while (WORD(CSR_UART_TXFULL_ADDR)) {
        }
        WORD(CSR_UART_RXTX_ADDR) = (uint8_t)*text;
    }
}

static void print_hex(uint32_t value, int digits)
{
    while (digits--) {
        char digit[] = {"0123456789abcdef"[value >> 4 * digits & 15], 0};
        print(digit);
    }
}

static int failed(const char *what, enum tm_result result)
{
    print(what);
    print(" failed with -0x");
    print_hex((uint32_t)-result, 2);
    print("\n");
    return 1;
}

static struct tm_device device;
static uint8_t arena[NET_ARENA_BYTES] TM_ALIGNED;
static net_output_0_t output[NET_OUTPUT_0_ELEMENTS];

int main(void)
{
    const net_input_0_t *input = (const net_input_0_t *)inputs;
    enum tm_result result;

    WORD(CSR_TILEMAC_EV_ENABLE_ADDR) = 1;
    __asm__ volatile("csrw 0xbc0, %0" : : "r"(1u << TILEMAC_INTERRUPT));

    result = tm_open(&device, &platform);
    if (result != TM_OK)
        return failed("tm_open", result);
#if NET_HAS_STATE
    net_reset(arena, sizeof arena);
#endif
    for (unsigned n = 0; n < input_count; n++, input += NET_INPUT_0_ELEMENTS) {
        uint32_t began = cycles(0), took;
        result = net_run(&device, arena, sizeof arena, input, output);
        took = cycles(0) - began;
        if (result != TM_OK)
            return failed("net_run", result);

        print("cycles ");
        print_hex(took, 8);
        print(" output ");
        for (size_t at = 0; at < sizeof output; at++)
            print_hex(((const uint8_t *)output)[at], 2);
        print("\n");
    }
    return tm_close(&device) != TM_OK;
}

/* start.S comes here with main's result. */
void finish(int status)
{
    while (!WORD(CSR_UART_TXEMPTY_ADDR)) {
    }
    WORD(CSR_MAIN_EXIT_ADDR) = (uint32_t)status;
}
