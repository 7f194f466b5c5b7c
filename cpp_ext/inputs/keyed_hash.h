// SipHash-1-3 (Aumasson and Bernstein), for the two lengths that addresses have.
#pragma once

#include "inputs/burst.h"

namespace eg {

inline uint64_t rotated(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

// Spreads a word that already holds a secret over all 64 bits.
inline uint64_t mixed(uint64_t word) {
  word = (word ^ word >> 32) * 0x9e3779b97f4a7c15U;
  word = (word ^ word >> 32) * 0x9e3779b97f4a7c15U;
  return word ^ word >> 32;
}

class SipHash {
 public:
  explicit SipHash(const uint8_t* key) {
    uint64_t k[2];
    memcpy(k, key, sizeof k);
    v0_ = k[0] ^ 0x736f6d6570736575U;
    v1_ = k[1] ^ 0x646f72616e646f6dU;
    v2_ = k[0] ^ 0x6c7967656e657261U;
    v3_ = k[1] ^ 0x7465646279746573U;
  }

  // Of four bytes for IPv4, which saves a third of the rounds.
  uint64_t of(const eg_address& address) && {
    uint64_t words[2];
    memcpy(words, address.bytes, sizeof words);
    if (is_ipv4(address)) return finish(4, words[1] >> 32);
    absorb(words[0]);
    absorb(words[1]);
    return finish(16, 0);
  }

  uint64_t of_nothing() && { return finish(0, 0); }

 private:
  void round() {
    v0_ += v1_;
    v2_ += v3_;
    v1_ = rotated(v1_, 13) ^ v0_;
    v3_ = rotated(v3_, 16) ^ v2_;
    v0_ = rotated(v0_, 32) + v3_;
    v2_ += v1_;
    v1_ = rotated(v1_, 17) ^ v2_;
    v3_ = rotated(v3_, 21) ^ v0_;
    v2_ = rotated(v2_, 32);
  }

  void absorb(uint64_t word) {
    v3_ ^= word;
    round();
    v0_ ^= word;
  }

  uint64_t finish(uint64_t length, uint64_t tail) {
    absorb(length << 56 | tail);
    v2_ ^= 0xff;
    for (int i = 0; i < 3; ++i) round();
    return v0_ ^ v1_ ^ v2_ ^ v3_;
  }

  uint64_t v0_, v1_, v2_, v3_;
};

}  // namespace eg
