// Makes a tick: chooses its hosts and edges, and computes their features.
#include "inputs/traffic.h"

namespace eg {
namespace {

// clang-format off
constexpr const char* kNames[] = {
    "packets_in", "mean_size_in", "size_spread_in", "gap_s_in", "burstiness_in",
    "syn_in", "syn_ack_in", "rst_in", "fin_in", "tcp_data_in", "udp_in", "icmp_in", "fragment_in",
    "from_service_in", "to_service_in",

    "packets_out", "mean_size_out", "size_spread_out", "gap_s_out", "burstiness_out",
    "syn_out", "syn_ack_out", "rst_out", "fin_out", "tcp_data_out", "udp_out", "icmp_out",
    "fragment_out", "from_service_out", "to_service_out",

    "fan_in", "flows_in", "ports_in", "unsolicited_in",
    "source_entropy", "source_port_entropy", "destination_port_entropy",

    "fan_out", "ports_out",

    "minute_rate_in", "minute_rate_out", "minute_fan_in", "minute_fan_out", "minute_syns_in",
    "minute_unclosed", "minute_flows_in", "minute_flow_bytes_in",

    "multicast",

    "packets", "packets_back", "minute_packets", "minute_packets_back", "duration_s",
    "mean_payload", "mean_payload_back"};
// clang-format on
constexpr uint32_t kNameCount = sizeof kNames / sizeof *kNames;
static_assert(kNameCount == EG_TRAFFIC_FEATURES + EG_TRAFFIC_EDGE_FEATURES);
static_assert(2 * Host::kPairs <= EG_TRAFFIC_EDGES_PER_NODE, "a tick has room for every pair");

// Keeps the heaviest of the indexes that it is offered; of equals, the lowest.
class Heaviest {
 public:
  Heaviest(uint64_t* heap, uint32_t room) : heap_(heap), room_(room) {}

  void offer(float weight, uint32_t index) {
    // Floats that are not negative sort as their bits do.
    uint32_t bits = 0;
    memcpy(&bits, &weight, sizeof bits);
    const uint64_t entry = uint64_t(bits) << 32 | ~index;
    if (count_ < room_) {
      uint32_t at = count_++;
      for (; at && heap_[(at - 1) / 2] > entry; at = (at - 1) / 2) heap_[at] = heap_[(at - 1) / 2];
      heap_[at] = entry;
    } else if (entry > heap_[0]) {
      replace_lightest(entry, count_);
    }
  }

  // Puts the heaviest first, and returns how many there are.
  uint32_t sort() {
    for (uint32_t size = count_; size > 1; --size) {
      const uint64_t lightest = heap_[0];
      replace_lightest(heap_[size - 1], size - 1);
      heap_[size - 1] = lightest;
    }
    return count_;
  }

  uint32_t operator[](uint32_t rank) const { return ~uint32_t(heap_[rank]); }

 private:
  void replace_lightest(uint64_t entry, uint32_t size) {
    uint32_t at = 0;
    for (uint32_t child = 1; child < size; at = child, child = 2 * at + 1) {
      child += child + 1 < size && heap_[child + 1] < heap_[child];
      if (heap_[child] > entry) break;
      heap_[at] = heap_[child];
    }
    heap_[at] = entry;
  }

  uint64_t* heap_;
  uint32_t room_, count_ = 0;
};

// Writes features in the order of their names.
struct Row {
  float* next;

  template <typename... Values>
  void put(Values... values) {
    ((*next++ = float(values)), ...);
  }
};

float ratio(float part, float whole) { return whole > 0 ? part / whole : 0; }
float larger(float a, float b) { return a > b ? a : b; }
float smaller(float a, float b) { return a < b ? a : b; }

// 0 if the packets are spread evenly over the second, and 1 if all are in one slice of it.
float burstiness(const Side& side) {
  float squares = 0;
  for (const float packets : side.slices) {
    squares += (packets / side.packets) * (packets / side.packets);
  }
  return sqrtf(larger(0, squares * Side::kSlices - 1) / (Side::kSlices - 1));
}

void put_side(Row& row, const Side& side) {
  if (side.packets == 0) {
    row.put(0, 0, 0, 1, 0);
    for (int kind = 0; kind < kKinds; ++kind) row.put(0);
    return;
  }
  const double mean = side.bytes / side.packets;
  const float spread = sqrtf(float(fmin(fabs(side.squares / side.packets - mean * mean), 1e30)));
  const float span_s = smaller(side.last_s - side.first_s, 1);
  const float gap_s = side.packets > 1 ? smaller(span_s / (side.packets - 1), 1) : 1;
  row.put(side.packets, mean, spread, gap_s, burstiness(side));
  for (const float packets : side.kinds) row.put(packets / side.packets);
}

bool is_multicast(const eg_address& address) {
  if (!is_ipv4(address)) return address.bytes[0] == 0xff;
  const uint32_t ipv4 = big_endian32(address.bytes + 12);
  return ipv4 >> 28 == 0xe || ipv4 == 0xffffffff;
}

void put_host(Row row, const Host& host, const DistinctScale& scale) {
  put_side(row, host.in);
  put_side(row, host.out);

  // An estimate never exceeds the packets that it was made from.
  const auto distinct = [&](const Distinct& values, float packets) {
    return packets > 0 ? smaller(scale(values), larger(packets, 1)) : 0;
  };
  if (host.in.packets > 0) {
    row.put(host.sources.count(scale), distinct(host.flows, host.in.packets),
            host.destination_ports.count(scale), host.in.unsolicited / host.in.packets,
            host.sources.entropy_bits(scale), host.source_ports.entropy_bits(scale),
            host.destination_ports.entropy_bits(scale));
  } else {
    row.put(0, 0, 0, 0, 0, 0, 0);
  }
  row.put(distinct(host.destinations, host.out.packets),
          distinct(host.ports_out, host.out.packets));

  HostSums minute = {};
  host.add_second_to(minute);
  host.minute.add_to(minute, host.last);
  const float flows = distinct(minute.flows, minute.packets_in);
  row.put(minute.packets_in / kMinute, minute.packets_out / kMinute,
          distinct(minute.sources, minute.packets_in),
          distinct(minute.destinations, minute.packets_out), minute.syns_in,
          larger(0, minute.syns_in - larger(minute.closes_in, minute.closes_out)), flows,
          ratio(minute.bytes_in, flows));
  row.put(is_multicast(host.address));
}

PairSums minute_of(const Pair& pair, int64_t now) {
  PairSums sums = pair.second;
  pair.minute.add_to(sums, now);
  return sums;
}

// The row of the pair's other host, or -1 if the pair makes no edge.
int32_t peer_row(const Hosts& hosts, const Pair& pair) {
  if (hosts.now() - pair.last >= kMinute) return -1;
  const Host* peer = hosts.find(pair.peer);
  return peer && peer->last == hosts.now() ? peer->row : -1;
}

uint32_t describe_edges(eg_traffic& traffic, const Heaviest& chosen, uint32_t rows) {
  const Hosts& hosts = traffic.hosts;
  Heaviest pairs(traffic.pair_order, rows * Host::kPairs);
  for (uint32_t row = 0; row < rows; ++row) {
    const Host& host = hosts.active(chosen[row]);
    for (int i = 0; i < host.pair_count; ++i) {
      if (peer_row(hosts, host.pairs[i]) < 0) continue;
      const PairSums minute = minute_of(host.pairs[i], hosts.now());
      pairs.offer(minute.packets[0] + minute.packets[1], row * Host::kPairs + i);
    }
  }

  memset(traffic.degrees, 0, rows);
  uint32_t edges = 0;
  for (uint32_t rank = 0, count = pairs.sort(); rank < count; ++rank) {
    const uint32_t holder = pairs[rank] / Host::kPairs;
    const Pair& pair = hosts.active(chosen[holder]).pairs[pairs[rank] % Host::kPairs];
    const uint32_t ends[2] = {holder, uint32_t(peer_row(hosts, pair))};
    const PairSums second = pair.last == hosts.now() ? pair.second : PairSums{};
    const PairSums minute = minute_of(pair, hosts.now());
    const float duration_s = smaller(float(pair.minute.age(pair.last) + 1), kMinute);
    for (int way = 0; way < 2; ++way) {
      const int back = !way;
      if (traffic.degrees[ends[back]] == EG_TRAFFIC_EDGES_PER_NODE) continue;
      ++traffic.degrees[ends[back]];
      traffic.edges[2 * edges] = traffic.nodes[ends[way]];
      traffic.edges[2 * edges + 1] = traffic.nodes[ends[back]];
      Row{traffic.edge_features + edges++ * EG_TRAFFIC_EDGE_FEATURES}.put(
          second.packets[way], second.packets[back], minute.packets[way], minute.packets[back],
          duration_s, ratio(minute.payload[way], minute.packets[way]),
          ratio(minute.payload[back], minute.packets[back]));
    }
  }
  return edges;
}

}  // namespace

void describe(eg_traffic& traffic) {
  const Hosts& hosts = traffic.hosts;
  Heaviest chosen(traffic.host_order, traffic.config.max_nodes);
  for (uint32_t i = 0; i < hosts.active_count(); ++i) {
    // Of a sender and a receiver that are equally busy, the receiver may be a victim.
    chosen.offer(hosts.active(i).in.packets * 1.001F + hosts.active(i).out.packets, i);
  }
  const uint32_t rows = chosen.sort();
  for (uint32_t row = 0; row < rows; ++row) {
    Host& host = hosts.active(chosen[row]);
    host.row = int32_t(row);
    traffic.nodes[row] = hosts.node_id(host.address);
    traffic.addresses[row] = host.address;
    put_host({traffic.features + row * EG_TRAFFIC_FEATURES}, host, traffic.scale);
  }
  const uint32_t edges = describe_edges(traffic, chosen, rows);
  traffic.tick = {rows,
                  edges,
                  traffic.features,
                  traffic.nodes,
                  traffic.edges,
                  traffic.edge_features,
                  traffic.start + 1};
}

}  // namespace eg

const char* eg_traffic_feature(uint32_t index) {
  return index < eg::kNameCount ? eg::kNames[index] : nullptr;
}
