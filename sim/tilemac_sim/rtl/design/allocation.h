// All that a model needs of the C++ library, which zig would otherwise spend a minute building.
#pragma once

#include <cstddef>
#include <cstdlib>

void *operator new(std::size_t size) { return std::malloc(size); }
void *operator new[](std::size_t size) { return std::malloc(size); }
void operator delete(void *block) noexcept { std::free(block); }
void operator delete[](void *block) noexcept { std::free(block); }
void operator delete(void *block, std::size_t) noexcept { std::free(block); }
void operator delete[](void *block, std::size_t) noexcept { std::free(block); }
extern "C" void __cxa_pure_virtual() { std::abort(); }
