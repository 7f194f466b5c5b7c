// Summaries of fixed size: of distinct values, of their frequencies, and of the last minute.
// Values are given as keyed hashes. All-zero bytes are an empty summary.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

namespace eg {

// In pieces, since gcc clears anything longer with `rep stos`, which is slow to start.
template <size_t From = 0, typename T>
void zero(T& value) {
  constexpr size_t kPiece = sizeof(T) - From < 64 ? sizeof(T) - From : 64;
  memset(reinterpret_cast<char*>(&value) + From, 0, kPiece);
  if constexpr (From + kPiece < sizeof(T)) zero<From + kPiece>(value);
}

// A few hashes, searched all at once. Only their upper halves are kept, and never one twice.
template <int Count>
class Tags {
 public:
  // The hash's place, or -1.
  int find(uint64_t hash) const {
    using Four = int32_t __attribute__((vector_size(16)));
    Four found = {}, place = {1, 2, 3, 4};
    for (int i = 0; i < Count; i += 4, place += 4) {
      Four tags;
      memcpy(&tags, tags_ + i, sizeof tags);
      found |= (tags == tag(hash)) & place;
    }
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    const uint64_t either = halves[0] | halves[1];
    return int(uint32_t(either | either >> 32)) - 1;
  }

  void put(int place, uint64_t hash) { tags_[place] = tag(hash); }

 private:
  static int32_t tag(uint64_t hash) { return int32_t(hash >> 32 | 1); }

  int32_t tags_[Count];
};

// Flajolet and Martin's bitmaps: a value sets one bit, in a row that is half as likely as the row
// before. The number of bits set tells the number of values, nearly exactly up to a dozen, and
// with a standard error of 9% up to two million.
struct Distinct {
  static constexpr int kRows = 16, kBits = kRows * 64;
  uint64_t rows[kRows];

  void add(uint64_t hash) {
    rows[__builtin_ctzll(hash >> 6 | 1 << (kRows - 1))] |= uint64_t(1) << (hash & 63);
  }

  void merge(const Distinct& other) {
    for (int i = 0; i < kRows; ++i) rows[i] |= other.rows[i];
  }

  // Not the builtin, which would need libgcc where the CPU may lack the instruction.
  int bits_set() const {
    uint64_t bytes = 0;
    for (uint64_t row : rows) {
      row -= row >> 1 & 0x5555555555555555U;
      row = (row & 0x3333333333333333U) + (row >> 2 & 0x3333333333333333U);
      bytes += (row + (row >> 4)) & 0x0f0f0f0f0f0f0f0fU;
    }
    const uint64_t pairs = (bytes & 0x00ff00ff00ff00ffU) + (bytes >> 8 & 0x00ff00ff00ff00ffU);
    return int(pairs * 0x0001000100010001U >> 48);
  }
};

// For each number of bits, the number of values that is expected to set so many.
class DistinctScale {
 public:
  void compute() {
    double values = 0;
    for (int bits = 0; bits < Distinct::kBits; ++bits) {
      // Newton's method, from the answer for one bit fewer.
      for (int step = 0; step < 2; ++step) {
        double expected = 0, slope = 0;
        for (int row = 0; row < Distinct::kRows; ++row) {
          const double chance = 1.0 / (64 << (row + (row + 1 < Distinct::kRows)));
          const double clear = exp(-values * chance);
          expected += 64 * (1 - clear);
          slope += 64 * chance * clear;
        }
        values += (bits - expected) / slope;
      }
      values_[bits] = float(round(values));
    }
    values_[Distinct::kBits] = values_[Distinct::kBits - 1];
  }

  float operator()(const Distinct& distinct) const { return values_[distinct.bits_set()]; }

 private:
  float values_[Distinct::kBits + 1];
};

// How often each value came. Exact up to 16 values. Beyond that the cells keep the frequent ones
// (lossy counting), and the rest are taken to be equally common.
class Tally {
 public:
  void clear() {
    tags_ = {};
    zero(distinct_);
    total_ = 0;
    misses_ = 0;
  }

  void add(uint64_t hash, float weight) {
    total_ += weight;
    const int cell = tags_.find(hash);
    if (cell >= 0) {
      counts_[cell] += weight;
      return;
    }
    distinct_.add(hash);
    // Each miss tries the next cell, whose value stays if it has come more than once a round.
    const uint32_t next = misses_ % kCells, round = misses_ / kCells;
    ++misses_;
    if (round && counts_[next] > float(round - entered_[next])) return;
    tags_.put(int(next), hash);
    counts_[next] = weight;
    entered_[next] = round;
  }

  const Distinct& values() const { return distinct_; }

  float count(const DistinctScale& scale) const {
    if (misses_ <= kCells) return float(misses_);
    return fminf(fmaxf(scale(distinct_), kCells + 1), float(misses_));
  }

  float entropy_bits(const DistinctScale& scale) const {
    if (misses_ < 2) return 0;
    const bool exact = misses_ <= kCells;
    float rest = 1, others = count(scale), bits = 0;
    const float frequent = exact ? 0 : 2 / others;
    for (uint32_t cell = 0; cell < (exact ? misses_ : kCells); ++cell) {
      const float share = fminf(counts_[cell] / total_, 1);
      if (share <= frequent) continue;
      bits -= share * log2f(share);
      rest -= share;
      --others;
    }
    return exact || rest <= 0 ? bits : bits + rest * log2f(others / rest);
  }

 private:
  static constexpr uint32_t kCells = 16;

  float total_;
  uint32_t misses_;
  Tags<kCells> tags_;
  Distinct distinct_;
  float counts_[kCells];
  uint32_t entered_[kCells];
};

constexpr int kMinute = 60;

// A sliding minute of `Sums`, in blocks of 15 seconds of which the oldest fades out. Blocks count
// from the owner's first second, so the phase of the clock does not matter.
template <typename Sums>
class Minute {
 public:
  void restart(int64_t now) {
    born_ = now;
    memset(ends_, 0, sizeof ends_);
  }

  int64_t age(int64_t now) const { return now - born_; }

  // Where to add what happened in `second`, which is no earlier than the last one given.
  Sums& at(int64_t second) {
    const int64_t number = age(second) / kSeconds, end = (number + 1) * kSeconds;
    const int block = int(number % kBlocks);
    if (ends_[block] != uint32_t(end)) blocks_[block] = {};
    ends_[block] = uint32_t(end);
    return blocks_[block];
  }

  // Adds the minute that ends with second `now` to `sums`.
  void add_to(Sums& sums, int64_t now) const {
    for (int block = 0; block < kBlocks; ++block) {
      const int64_t inside = ends_[block] - (age(now) + 1 - kMinute);
      if (!ends_[block] || inside <= 0) continue;
      sums.add(blocks_[block], inside < kSeconds ? float(inside) / kSeconds : 1);
    }
  }

 private:
  static constexpr int kSeconds = 15, kBlocks = kMinute / kSeconds + 1;

  int64_t born_;
  uint32_t ends_[kBlocks];  // as ages; 0 for a block that holds nothing
  Sums blocks_[kBlocks];
};

}  // namespace eg
