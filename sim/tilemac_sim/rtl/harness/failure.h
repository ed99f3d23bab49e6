// Why a simulation cannot go on. The first reason stays, since later ones only follow from it.
#pragma once

#include <cstdarg>
#include <cstdio>

// The same numbers as in transport.py.
enum Status : int { ok = 0, broken = 1, silent = 2, host_out_of_memory = 3, waveform_lost = 4 };

struct Failure {
    Status status = ok;
    char message[256] = "";

    [[gnu::format(printf, 3, 4)]] void report(Status cause, const char *format, ...) {
        if (status != ok)
            return;
        status = cause;
        va_list values;
        va_start(values, format);
        std::vsnprintf(message, sizeof message, format, values);
        va_end(values);
    }
};
