// The usual Verilator design, with a model that writes down its coverage counts as it is closed.
#include <cstdlib>

#include "Vtop.h"
#include "verilated_cov.h"

struct Counted : Vtop {
    using Vtop::Vtop;

    ~Counted() override {
        static int closed = 0;
        std::string folder = std::getenv("COVERAGE_FOLDER");
        contextp()->coveragep()->write(folder + "/" + std::to_string(closed++) + ".dat");
    }
};

#define Vtop Counted
#include "verilator.cc"
