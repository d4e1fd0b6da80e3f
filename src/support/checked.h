// Integer helpers, and arithmetic on sizes that cannot wrap.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Sizes are non-negative. One that overflows becomes SIZE_OVERFLOW and stays so, which lets a
// whole formula be tested once, at its end.
#define SIZE_OVERFLOW INT64_MAX

static inline int64_t size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_OVERFLOW : sum;
}

static inline int64_t size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_OVERFLOW : product;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return a == SIZE_OVERFLOW ? a : a / b + (a % b > 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return size_mul(ceil_div(a, multiple), multiple);
}

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// gcd(0, b) is |b|: zero is a multiple of everything.
static inline int64_t gcd_i64(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

static inline bool is_power_of_two(int64_t a) {
    return a > 0 && (a & (a - 1)) == 0;
}

// For a > 0.
static inline int floor_log2(int64_t a) {
    return 63 - __builtin_clzll((unsigned long long)a);
}
