#pragma once

#include "stream/carver.h"

namespace eg {

// A hash table from 64-bit keys to positions in an array of those keys, which its user keeps.
class Index {
 public:
  static constexpr int32_t kAbsent = -1;

  // `spread` cells for each entry: the more, the fewer mispredicted probes.
  void carve(Carver& carver, size_t entries, size_t spread) {
    spread_ = spread;
    cells_ = carver.take<int32_t>(size_t(1) << bits_for(entries));
  }

  // Empties the table, and sizes it for `entries`, which are at most as many as it was carved for.
  void clear(size_t entries) {
    const int bits = bits_for(entries);
    shift_ = 64 - bits;
    mask_ = (size_t(1) << bits) - 1;
    memset(cells_, 0xff, (mask_ + 1) * sizeof *cells_);
  }

  // The key's position, or kAbsent; assign to it to insert the key.
  int32_t& at(int64_t key, const int64_t* keys) const {
    size_t cell = home(key);
    while (cells_[cell] != kAbsent && keys[cells_[cell]] != key) cell = (cell + 1) & mask_;
    return cells_[cell];
  }

  void erase(int64_t key, const int64_t* keys) {
    // Later entries of the same run move back into the hole, unless that is before their home.
    size_t hole = &at(key, keys) - cells_;
    for (size_t cell = (hole + 1) & mask_; cells_[cell] != kAbsent; cell = (cell + 1) & mask_) {
      if (((cell - home(keys[cells_[cell]])) & mask_) >= ((cell - hole) & mask_)) {
        cells_[hole] = cells_[cell];
        hole = cell;
      }
    }
    cells_[hole] = kAbsent;
  }

 private:
  int bits_for(size_t entries) const {
    int bits = 2;
    while ((size_t(1) << bits) < entries * spread_) ++bits;
    return bits;
  }
  size_t home(int64_t key) const { return uint64_t(key) * 0x9e3779b97f4a7c15U >> shift_; }

  int32_t* cells_;
  size_t spread_, mask_;
  int shift_;
};

}  // namespace eg
