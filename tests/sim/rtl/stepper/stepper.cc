// The smallest harness: it runs a design with the ports `x` and `y` through a list of inputs.
#include <cstring>

#include "design.h"

EXPORT int step_through(const char *inputs, char *outputs, int count) {
    Design *design = Design::create(nullptr);
    Pins pins{};
    int done = 0;
    for (; done < count; done++) {
        std::memcpy(&pins.x, inputs + done * sizeof pins.x, sizeof pins.x);
        if (design->cycle(pins))
            break;
        std::memcpy(outputs + done * sizeof pins.y, &pins.y, sizeof pins.y);
    }
    delete design;
    return done;
}
