// What is remembered of each host and each pair of hosts, in a table that a flood cannot take over.
#pragma once

#include "inputs/burst.h"
#include "inputs/sketches.h"
#include "stream/carver.h"

namespace eg {

// A host's packets of one second in one direction.
struct Side {
  static constexpr int kSlices = 8;

  float kinds[kKinds];
  float packets;
  float unsolicited;
  double bytes, squares;
  float first_s, last_s;  // from the start of the second
  float slices[kSlices];  // packets in each eighth of it
};

struct HostSums {
  float packets_in, packets_out, bytes_in, syns_in, closes_in, closes_out;
  Distinct sources, destinations, flows;

  void add(const HostSums& other, float share);
};

// By direction: from the host that holds the pair, then to it.
struct PairSums {
  float packets[2], payload[2];

  void add(const PairSums& other, float share);
};

struct Pair {
  uint64_t peer;
  int64_t last;              // the latest second in which they talked
  int64_t invited_until[2];  // by direction: the sender expects answers before this second
  PairSums second;           // of `last`
  Minute<PairSums> minute;   // before `last`
};

// Most spoofed sources never return, so a host's parts are cleared only as they come into use,
// and its second joins its minute only when it has another.
struct Host {
  // A pair is held by whichever of its hosts had more room. So a spoofed source holds its own pair
  // with the victim, and the pair lasts exactly as long as it does.
  static constexpr int kPairs = 8;

  eg_address address;
  uint64_t hash;
  int64_t last;  // the latest second in which it was active
  int32_t row;   // in the tick being made, or -1
  int32_t pair_count;
  Tags<kPairs> peers;

  // Of second `last`. The sketches of a side mean nothing while it has no packets.
  Side out;
  Distinct destinations, ports_out;
  Side in;
  Distinct flows;
  Tally sources, source_ports, destination_ports;

  Pair pairs[kPairs];
  Minute<HostSums> minute;  // before `last`

  void add_second_to(HostSums& sums) const;
};

// A hash chooses a set of 16 places, and a newcomer takes the place of the lowest standing there.
// Standing is in seconds, so it fades with no work. Spoofed sources have the least, and so displace
// each other.
class Hosts {
 public:
  void carve(Carver& carver, uint32_t capacity);
  void set_key(const uint8_t* key);

  // Starts a second, `elapsed` seconds after the last.
  void advance(int64_t elapsed);
  // `offset_s` is the burst's time from the start of the second.
  void count(Burst& burst, float offset_s);

  int64_t now() const { return now_; }
  uint32_t active_count() const { return active_count_; }
  Host& active(uint32_t index) const { return hosts_[active_[index]]; }
  const Host* find(uint64_t hash) const;
  int64_t node_id(const eg_address& address) const;

 private:
  static constexpr int kWays = 16;

  struct Set {
    Tags<kWays> tags;
    int64_t standings[kWays];
  };

  uint32_t set_of(uint64_t hash) const { return uint64_t(uint32_t(hash)) * set_count_ >> 32; }
  int64_t& standing(uint32_t place) { return sets_[place / kWays].standings[place % kWays]; }
  int64_t base_standing(const Host& host) const;
  uint32_t admit(const eg_address& address, uint64_t hash);
  bool count_pair(Host& sender, Host& receiver, const Burst& burst) const;

  uint8_t key_[16];
  uint64_t port_salt_;
  int64_t now_;
  uint32_t set_count_, active_count_;
  Set* sets_;
  Host* hosts_;
  uint32_t* active_;  // places, in order of arrival
};

}  // namespace eg
