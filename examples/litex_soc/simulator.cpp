// Clocks the SoC and prints its UART, until its program ends or has had the cycles in argv[1].
#include <cstdio>
#include <cstdlib>

#include "Vsoc.h"

int main(int argc, char **argv) {
    VerilatedContext context;
    context.threads(1);
    Vsoc soc{&context};
    soc.serial_source_ready = 1;
    unsigned long long most = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 1000000000;
    for (unsigned long long cycle = 0; cycle < most; cycle++) {
        soc.rst = cycle < 8;
        soc.clk = 0;
        soc.eval();
        if (soc.serial_source_valid)
            std::putchar(soc.serial_source_data);
        if (soc.exited)
            return soc.exit_status;
        soc.clk = 1;
        soc.eval();
    }
    std::printf("the program had not ended after %llu cycles\n", most);
    return 1;
}
