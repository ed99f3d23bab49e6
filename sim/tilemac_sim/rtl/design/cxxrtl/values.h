// Bit vectors for the C++ that Yosys writes, held in the compiler's own integers of any width.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#define INLINE [[gnu::always_inline]] inline

constexpr size_t whole_words(size_t bits) { return bits ? (bits + 63) / 64 * 64 : 64; }

// The type in which so many bits are worked on.
template <size_t Bits>
using Word = std::conditional_t<
    Bits <= 32, uint32_t,
    std::conditional_t<Bits <= 64, uint64_t, unsigned _BitInt(whole_words(Bits))>>;

template <size_t Bits>
using SignedWord = std::conditional_t<
    Bits <= 32, int32_t,
    std::conditional_t<Bits <= 64, int64_t, _BitInt(whole_words(Bits))>>;

template <size_t Bits>
constexpr Word<Bits> ones = Bits ? ~Word<Bits>(0) >> (8 * sizeof(Word<Bits>) - Bits) : 0;

template <size_t Bits> struct value;
template <class Whole, size_t Stop, size_t Start> struct slice_of;
template <class High, class Low> struct concat_of;

// Anything with `bits`, `get` and `set`. The generated code chains these calls.
struct expression {
    template <size_t Stop, size_t Start = Stop, class Self> INLINE auto slice(this Self &&self) {
        return slice_of<std::remove_reference_t<Self>, Stop, Start>(self);
    }
    template <class Self, class Low> INLINE auto concat(this Self &&self, Low &&low) {
        return concat_of<std::remove_reference_t<Self>, std::remove_reference_t<Low>>(self, low);
    }
    template <class Self> INLINE auto val(this const Self &self) {
        return value<Self::bits>::of(self.get());
    }
    template <size_t Count, class Self> INLINE auto repeat(this const Self &self) {
        static_assert(Self::bits == 1);
        return value<Count>::of(-Word<Count>(self.get()));
    }
};

// The bits of `raw` above `Bits` are always zero.
template <size_t Bits> struct value : expression {
    static constexpr size_t bits = Bits;
    using Short = std::conditional_t<Bits <= 8, uint8_t, uint16_t>;
    std::conditional_t<Bits <= 16, Short, Word<Bits>> raw = 0;

    value() = default;
    // A constant comes in chunks of 32 bits, the lowest first.
    template <class... Chunks> INLINE constexpr explicit value(unsigned lowest, Chunks... higher) {
        size_t place = 0;
        raw = lowest;
        ((raw |= Word<Bits>(higher) << (place += 32)), ...);
    }

    INLINE static value of(Word<Bits> word) {
        value result;
        result.raw = word & ones<Bits>;
        return result;
    }
    INLINE Word<Bits> get() const { return raw; }
    INLINE void set(Word<Bits> word) { raw = word; }
    INLINE explicit operator bool() const { return raw != 0; }
    INLINE bool operator==(const value &other) const { return raw == other.raw; }
    INLINE value update(const value &data, const value &mask) const {
        return of(get() & ~mask.get() | data.get() & mask.get());
    }
};

template <class Whole, size_t Stop, size_t Start> struct slice_of : expression {
    static constexpr size_t bits = Stop - Start + 1;
    Whole &whole;

    INLINE explicit slice_of(Whole &whole) : whole(whole) {}
    INLINE void operator=(const value<bits> &other) { set(other.get()); }

    INLINE Word<bits> get() const {
        if constexpr (narrowed)
            return Word<bits>(*window() >> shift) & ones<bits>;
        else
            return Word<bits>(whole.get() >> Start) & ones<bits>;
    }

    INLINE void set(Word<bits> word) {
        using All = Word<Whole::bits>;
        if constexpr (narrowed)
            *window() = *window() & ~(Window(ones<bits>) << shift) | Window(word) << shift;
        else
            whole.set(whole.get() & ~(All(ones<bits>) << Start) | All(word) << Start);
    }

private:
    // Of a wide value, touch only the 64-bit words in which the slice lies.
    static constexpr bool narrowed =
        Whole::bits > 64 && std::is_same_v<std::remove_const_t<Whole>, value<Whole::bits>>;
    static constexpr size_t shift = Start % 64;
    using Window = Word<(Stop / 64 - Start / 64 + 1) * 64>;
    INLINE Window *window() const { return (Window *)((uint64_t *)&whole.raw + Start / 64); }
};

template <class High, class Low> struct concat_of : expression {
    static constexpr size_t bits = High::bits + Low::bits;
    High &high;
    Low &low;

    INLINE concat_of(High &high, Low &low) : high(high), low(low) {}
    INLINE void operator=(const value<bits> &other) { set(other.get()); }
    INLINE Word<bits> get() const { return Word<bits>(high.get()) << Low::bits | low.get(); }
    INLINE void set(Word<bits> word) {
        high.set(word >> Low::bits);
        low.set(Word<Low::bits>(word) & ones<Low::bits>);
    }
};
