// A quick 64-bit hash, for telling whether text has changed. It does not resist an adversary.
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    return hash ^ hash >> 32;
}

static inline uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t length) {
    uint64_t word;
    hash = hash_word(hash, length);
    for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        hash = hash_word(hash, word);
    }
    word = 0;
    memcpy(&word, bytes, length);
    return hash_word(hash, word);
}
