// The Yosys cells that Amaranth's operators become. The suffix tells which operands are signed.
#pragma once

#include <algorithm>

#include "values.h"

// An operand, extended to at least `Bits`.
template <size_t Bits, size_t A> INLINE Word<Bits> as_u(const value<A> &a) { return a.get(); }
template <size_t Bits, size_t A> INLINE SignedWord<Bits> as_s(const value<A> &a) {
    constexpr size_t spare = A ? 8 * sizeof(Word<A>) - A : 0;
    return SignedWord<A>(a.get() << spare) >> spare;
}

template <size_t Bits> INLINE bool parity(Word<Bits> word) { return __builtin_popcountg(word) & 1; }

// Rounding towards minus infinity. Amaranth's own multiplexer covers a divisor of zero.
template <class T> INLINE T floor_quotient(T a, T b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
template <class T> INLINE T floor_remainder(T a, T b) { return a - b * floor_quotient(a, b); }

// Unlike C++, a circuit may shift by more than its width.
template <class T, class Count> INLINE T shift_up(T a, Count count) {
    return count < 8 * sizeof a ? a << unsigned(count) : 0;
}
template <class T, class Count> INLINE T shift_down(T a, Count count) {
    return count < 8 * sizeof a ? a >> unsigned(count) : T(a < 0 ? -1 : 0);
}

#define UNARY(name, result)                                                                        \
    template <size_t Y, size_t A> INLINE value<Y> name(const value<A> &a) {                        \
        return value<Y>::of(result);                                                               \
    }

// W is wide enough for the operands and the result.
#define BINARY(name, result)                                                                       \
    template <size_t Y, size_t A, size_t B>                                                        \
    INLINE value<Y> name(const value<A> &a, const value<B> &b) {                                   \
        [[maybe_unused]] constexpr size_t W = std::max({Y, A, B});                                 \
        return value<Y>::of(result);                                                               \
    }

// The low bits of these results depend only on the low bits of the operands.
#define WRAPPING(name, op)                                                                         \
    BINARY(name##_uu, as_u<Y>(a) op as_u<Y>(b))                                                    \
    BINARY(name##_ss, Word<Y>(as_s<Y>(a)) op Word<Y>(as_s<Y>(b)))

#define COMPARISON(name, op)                                                                       \
    BINARY(name##_uu, as_u<W>(a) op as_u<W>(b))                                                    \
    BINARY(name##_ss, as_s<W>(a) op as_s<W>(b))

UNARY(not_u, ~as_u<Y>(a))
UNARY(not_s, ~as_s<Y>(a))
UNARY(pos_u, as_u<Y>(a))
UNARY(pos_s, as_s<Y>(a))
UNARY(neg_u, -as_u<Y>(a))
UNARY(neg_s, -Word<Y>(as_s<Y>(a)))
UNARY(logic_not, a.get() == 0)
UNARY(reduce_bool, a.get() != 0)
UNARY(reduce_or, a.get() != 0)
UNARY(reduce_and, a.get() == ones<A>)
UNARY(reduce_xor, parity<A>(a.get()))
UNARY(reduce_xnor, !parity<A>(a.get()))

WRAPPING(and, &)
WRAPPING(or, |)
WRAPPING(xor, ^)
WRAPPING(xnor, ^~)
WRAPPING(add, +)
WRAPPING(sub, -)
WRAPPING(mul, *)

COMPARISON(eq, ==)
COMPARISON(ne, !=)
COMPARISON(lt, <)
COMPARISON(le, <=)
COMPARISON(gt, >)
COMPARISON(ge, >=)

BINARY(logic_and, bool(a) & bool(b))
BINARY(logic_or, bool(a) | bool(b))

BINARY(divfloor_uu, floor_quotient(as_u<W>(a), as_u<W>(b)))
BINARY(modfloor_uu, floor_remainder(as_u<W>(a), as_u<W>(b)))
// One bit more, since the most negative number divided by -1 would trap.
BINARY(divfloor_ss, floor_quotient(as_s<W + 1>(a), as_s<W + 1>(b)))
BINARY(modfloor_ss, floor_remainder(as_s<W + 1>(a), as_s<W + 1>(b)))

BINARY(shl_uu, shift_up(as_u<Y>(a), b.get()))
BINARY(shl_su, shift_up(Word<Y>(as_s<Y>(a)), b.get()))
BINARY(shr_uu, shift_down(as_u<W>(a), b.get()))
BINARY(shr_su, shift_down(pos_s<std::max(Y, A)>(a).get(), b.get()))
BINARY(sshr_uu, shr_uu<Y>(a, b).get())
BINARY(sshr_su, shift_down(as_s<W>(a), b.get()))
BINARY(shift_uu, shr_uu<Y>(a, b).get())
BINARY(shift_su, shr_su<Y>(a, b).get())
