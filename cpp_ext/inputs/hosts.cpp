// The work that is done for every packet.
#include "inputs/hosts.h"

#include "inputs/keyed_hash.h"

namespace eg {
namespace {

// A host that came back in a later second outranks any mere sender for as long as it is remembered.
// Packets received count without limit, so that nothing outranks a victim.
constexpr int64_t kMaxForSending = 16, kForReturning = kMinute + kMaxForSending + 4;

constexpr ServicePorts kServicePorts;

void note_protocol(Burst& burst) {
  const float all = burst.packets;
  burst.kinds[kUdpPackets] = burst.protocol == kUdp ? all : 0;
  burst.kinds[kIcmpPackets] = burst.protocol == kIcmp || burst.protocol == kIcmp6 ? all : 0;
  if (!burst.has_ports) return;
  burst.kinds[kFromService] = all * float(kServicePorts.has(burst.source_port));
  burst.kinds[kToService] = all * float(kServicePorts.has(burst.destination_port));
}

void add(Side& side, const Burst& burst, float offset_s) {
  for (int kind = 0; kind < kKinds; ++kind) side.kinds[kind] += burst.kinds[kind];
  side.packets += burst.packets;
  side.bytes += burst.bytes;
  side.squares += burst.squares;
  const float end_s = offset_s + burst.span_s;
  side.first_s = offset_s < side.first_s ? offset_s : side.first_s;
  side.last_s = end_s > side.last_s ? end_s : side.last_s;

  // What runs past the end of the second wraps round, so that a steady flow fills it evenly.
  const auto first = uint32_t(offset_s * Side::kSlices);
  if (burst.span_s == 0) {
    side.slices[first % Side::kSlices] += burst.packets;
    return;
  }
  const auto slices = uint32_t(ceilf(burst.span_s * Side::kSlices));
  for (uint32_t slice = first; slice < first + slices; ++slice) {
    side.slices[slice % Side::kSlices] += burst.packets / float(slices);
  }
}

void start(Side& side, float offset_s) {
  zero(side);
  side.first_s = offset_s;
}

void forget(Host& host, int64_t now) {
  host.pair_count = 0;
  host.peers = {};
  host.minute.restart(now);
}

void restart(Pair& pair, int64_t now) {
  pair.last = now;
  pair.invited_until[0] = pair.invited_until[1] = 0;
  pair.second = {};
  pair.minute.restart(now);
}

// Seconds of life that a pair has left, and one more for each packet of its latest second.
float worth(const Pair& pair, int64_t now) {
  const int64_t left = pair.last + kMinute - now;
  return left > 0 ? float(left) + pair.second.packets[0] + pair.second.packets[1] : 0;
}

int least_pair(const Host& host, int64_t now) {
  int least = 0;
  for (int i = 1; i < Host::kPairs; ++i) {
    if (worth(host.pairs[i], now) < worth(host.pairs[least], now)) least = i;
  }
  return least;
}

// Returns which of the two holds the new pair, and its place there.
int add_pair(Host* const (&ends)[2], int64_t now, int& place) {
  int holder = ends[1]->pair_count < ends[0]->pair_count;
  if (ends[holder]->pair_count < Host::kPairs) {
    place = ends[holder]->pair_count++;
  } else {
    const int least[2] = {least_pair(*ends[0], now), least_pair(*ends[1], now)};
    holder = worth(ends[1]->pairs[least[1]], now) < worth(ends[0]->pairs[least[0]], now);
    place = least[holder];
  }
  Pair& pair = ends[holder]->pairs[place];
  pair.peer = ends[!holder]->hash;
  ends[holder]->peers.put(place, pair.peer);
  restart(pair, now);
  return holder;
}

}  // namespace

void HostSums::add(const HostSums& other, float share) {
  packets_in += share * other.packets_in;
  packets_out += share * other.packets_out;
  bytes_in += share * other.bytes_in;
  syns_in += share * other.syns_in;
  closes_in += share * other.closes_in;
  closes_out += share * other.closes_out;
  if (share < 0.5F) return;
  sources.merge(other.sources);
  destinations.merge(other.destinations);
  flows.merge(other.flows);
}

void PairSums::add(const PairSums& other, float share) {
  for (int way = 0; way < 2; ++way) {
    packets[way] += share * other.packets[way];
    payload[way] += share * other.payload[way];
  }
}

void Host::add_second_to(HostSums& sums) const {
  if (in.packets > 0) {
    sums.packets_in += in.packets;
    sums.bytes_in += float(in.bytes);
    sums.syns_in += in.kinds[kBareSyns];
    sums.closes_in += in.kinds[kFins] + in.kinds[kResets];
    sums.sources.merge(sources.values());
    sums.flows.merge(flows);
  }
  if (out.packets > 0) {
    sums.packets_out += out.packets;
    sums.closes_out += out.kinds[kFins] + out.kinds[kResets];
    sums.destinations.merge(destinations);
  }
}

void Hosts::carve(Carver& carver, uint32_t capacity) {
  set_count_ = (capacity + kWays - 1) / kWays;
  sets_ = carver.take<Set>(set_count_);
  hosts_ = carver.take<Host>(size_t(set_count_) * kWays);
  active_ = carver.take<uint32_t>(size_t(set_count_) * kWays);
}

void Hosts::set_key(const uint8_t* key) {
  memcpy(key_, key, sizeof key_);
  port_salt_ = SipHash(key_).of_nothing();
}

int64_t Hosts::node_id(const eg_address& address) const {
  if (is_ipv4(address)) return big_endian32(address.bytes + 12);
  return int64_t(SipHash(key_).of(address) >> 2 | uint64_t(1) << 62);
}

const Host* Hosts::find(uint64_t hash) const {
  const int way = sets_[set_of(hash)].tags.find(hash);
  return way < 0 ? nullptr : &hosts_[set_of(hash) * kWays + way];
}

int64_t Hosts::base_standing(const Host& host) const {
  return now_ + (host.minute.age(now_) > 0 ? kForReturning : 0);
}

void Hosts::advance(int64_t elapsed) {
  // One busy second must not hold a place for hours.
  for (uint32_t i = 0; i < active_count_; ++i) {
    const Host& host = active(i);
    standing(active_[i]) = base_standing(host) + ilogbf(1 + host.in.packets + host.out.packets);
  }
  active_count_ = 0;
  now_ += elapsed;
}

// Finds or makes the host's place, and brings it into this second.
inline uint32_t Hosts::admit(const eg_address& address, uint64_t hash) {
  Set& set = sets_[set_of(hash)];
  int way = set.tags.find(hash);
  const bool known = way >= 0;
  if (!known) {
    int64_t lowest = INT64_MAX;
    for (int i = 0; i < kWays; ++i) {
      const int64_t candidate = set.standings[i] * kWays + i;
      lowest = candidate < lowest ? candidate : lowest;
    }
    way = int(lowest & (kWays - 1));
    set.tags.put(way, hash);
  }
  const uint32_t place = set_of(hash) * kWays + way;
  Host& host = hosts_[place];
  if (known && host.last == now_) return place;

  if (host.last != now_) active_[active_count_++] = place;
  if (known && now_ - host.last < kMinute) {
    host.add_second_to(host.minute.at(host.last));
  } else {
    host.address = address;
    host.hash = hash;
    forget(host, now_);
  }
  host.last = now_;
  host.row = -1;
  host.in.packets = host.out.packets = 0;
  return place;
}

// Returns whether the receiver has sent to the sender in the last minute.
inline bool Hosts::count_pair(Host& sender, Host& receiver, const Burst& burst) const {
  Host* const ends[2] = {&sender, &receiver};
  const int at_sender = sender.peers.find(receiver.hash);
  int way = at_sender < 0, place = way ? receiver.peers.find(sender.hash) : at_sender;
  if (place < 0) way = add_pair(ends, now_, place);

  Pair& pair = ends[way]->pairs[place];
  if (now_ - pair.last >= kMinute) restart(pair, now_);
  if (pair.last != now_) {
    pair.minute.at(pair.last).add(pair.second, 1);
    pair.second = {};
    pair.last = now_;
  }
  pair.second.packets[way] += burst.packets;
  pair.second.payload[way] += burst.payload;
  if (!burst.refusal) pair.invited_until[way] = now_ + kMinute;
  return now_ < pair.invited_until[!way];
}

void Hosts::count(Burst& burst, float offset_s) {
  note_protocol(burst);
  const uint64_t source = SipHash(key_).of(burst.source);
  const uint64_t destination = SipHash(key_).of(burst.destination);
  const uint64_t source_port = mixed(port_salt_ + burst.source_port);
  const uint64_t destination_port = mixed(port_salt_ + burst.destination_port);

  // Until its standing is set below, the receiver is out of the sender's reach.
  const uint32_t to = admit(burst.destination, destination);
  standing(to) = INT64_MAX / kWays;
  const uint32_t from = admit(burst.source, source);
  Host &sender = hosts_[from], &receiver = hosts_[to];

  if (sender.out.packets == 0) {
    start(sender.out, offset_s);
    zero(sender.destinations);
    zero(sender.ports_out);
  }
  add(sender.out, burst, offset_s);
  sender.destinations.add(destination);

  if (receiver.in.packets == 0) {
    start(receiver.in, offset_s);
    zero(receiver.flows);
    receiver.sources.clear();
    receiver.source_ports.clear();
    receiver.destination_ports.clear();
  }
  add(receiver.in, burst, offset_s);
  receiver.sources.add(source, burst.packets);

  uint64_t flow = source + burst.protocol;
  if (burst.has_ports) {
    sender.ports_out.add(destination_port);
    receiver.source_ports.add(source_port, burst.packets);
    receiver.destination_ports.add(destination_port, burst.packets);
    flow += source_port + rotated(destination_port, 32);
  }
  receiver.flows.add(mixed(flow));
  if (from != to && !count_pair(sender, receiver, burst)) {
    receiver.in.unsolicited += burst.unprompted;
  }

  const auto set_standing = [&](uint32_t place, const Host& host) {
    constexpr float kMaxForReceiving = 1e9F;
    const float sent = host.out.packets < kMaxForSending ? host.out.packets : kMaxForSending;
    const float received = host.in.packets < kMaxForReceiving ? host.in.packets : kMaxForReceiving;
    standing(place) = base_standing(host) + 1 + int64_t(sent + received);
  };
  set_standing(from, sender);
  set_standing(to, receiver);
}

}  // namespace eg
