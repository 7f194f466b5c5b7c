// The accumulator: running statistics of every radio and link, from which ticks are made.
#pragma once

#include "stream/index.h"

namespace eg {

// A mean that is exact for the first `Memory` values, and then forgets at that rate.
template <int Memory>
struct RunningMean {
  float mean;
  int count;

  void add(float value) {
    count += count < Memory;
    mean += (value - mean) / float(count);
  }
  float or_else(float absent) const { return count ? mean : absent; }
};

// The mean of one tick's values, which stands until a later tick has some.
struct LatestMean {
  float sum;
  int count;
  bool closed;

  void add(float value) {
    if (closed) *this = {};
    sum += value;
    ++count;
  }
  float or_else(float absent) const { return count ? sum / float(count) : absent; }
};

// Long enough to average over the 16 channels of IEEE 802.15.4, twice.
constexpr int kLongMemory = 32;
constexpr int kShortMemory = 4;

struct Radio {
  float x, y;
  bool located;
  bool heard_now;
  bool active;  // has been in a report since it last expired
  int age;      // ticks
  int64_t last_tick;
  RunningMean<kLongMemory> activity;
  LatestMean loss;   // of the packets sent to it
  LatestMean swing;  // of its signal, from each link's mean
  int32_t row;       // in the tick being made, or -1
};

struct Direction {
  RunningMean<kLongMemory> rssi, heard;
  bool heard_now;
  int64_t last_tick;
};

struct Pair {
  int32_t ends[2];    // radios
  Direction from[2];  // by sender
  RunningMean<kLongMemory> variance;
  RunningMean<kShortMemory> pdr, delay;
};

// What the links of one node add up to.
struct LinkSums {
  float links, rssi, paired, gap, claims, claim_error;
};

}  // namespace eg

struct eg_links {
  eg_stream_config config;
  bool open;
  int64_t tick;    // how many have been opened. Age goes by this, so a wild clock erases nothing
  double slot;     // the latest tick's start, divided by the period
  int far_behind;  // consecutive reports from long before it

  uint32_t radio_count, pair_count;
  eg::Index radio_index, pair_index;
  int64_t *ids, *pair_keys;
  eg::Radio* radios;
  eg::Pair* pairs;

  eg::LinkSums* sums;
  int64_t *nodes, *edges;
  float *features, *edge_features;
};

namespace eg {

// Describes the radios that have a row, and the links between them.
eg_tick describe(eg_links& links, uint32_t rows);

}  // namespace eg
