// The bytes of device memory. A page takes room on the host only once it has been written.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

class Storage {
public:
    explicit Storage(uint64_t size) : size(size) {}
    Storage(const Storage &) = delete;

    ~Storage() {
        for (uint8_t *page : pages)
            std::free(page);
    }

    bool holds(uint64_t address) const { return address < size; }

    void read(uint64_t address, uint8_t *into, uint64_t count) const {
        while (count) {
            uint64_t offset = address % page_bytes, part = std::min(count, page_bytes - offset);
            if (const uint8_t *page = pages[address / page_bytes])
                std::memcpy(into, page + offset, part);
            else
                std::memset(into, 0, part);
            address += part, into += part, count -= part;
        }
    }

    // Returns false if the host is out of memory.
    bool write(uint64_t address, const uint8_t *data, uint64_t count) {
        while (count) {
            uint64_t part = std::min(count, page_bytes - address % page_bytes);
            uint8_t *target = touch(address);
            if (!target)
                return false;
            std::memcpy(target, data, part);
            address += part, data += part, count -= part;
        }
        return true;
    }

    // Where this byte and the rest of its page lie, or null if the host is out of memory.
    uint8_t *touch(uint64_t address) {
        uint8_t *&page = pages[address / page_bytes];
        if (!page)
            page = static_cast<uint8_t *>(std::calloc(page_bytes, 1));
        return page ? page + address % page_bytes : nullptr;
    }

private:
    static constexpr uint64_t page_bytes = 1 << 18;
    const uint64_t size;
    uint8_t *pages[(uint64_t{1} << 32) / page_bytes] = {};
};
