// The counters' calls, and their clock.
#include "inputs/traffic.h"

#include <sys/time.h>

namespace eg {
namespace {

// Input from before the open second counts in it, unless it is so early that the clock was set
// back.
constexpr double kLateSeconds = 5;
// Lets the caller of eg_traffic_drain answer a signal.
constexpr int kFramesPerDrain = 1 << 16;

// struct pcap_pkthdr
struct PcapHeader {
  timeval time;
  uint32_t captured, length;
};

eg_traffic* carve(Carver& carver, eg_traffic& traffic) {
  const size_t nodes = traffic.config.max_nodes, edges = nodes * EG_TRAFFIC_EDGES_PER_NODE;
  auto* home = carver.take<eg_traffic>(1);
  traffic.hosts.carve(carver, traffic.config.max_hosts);
  traffic.nodes = carver.take<int64_t>(nodes);
  traffic.edges = carver.take<int64_t>(2 * edges);
  traffic.features = carver.take<float>(nodes * EG_TRAFFIC_FEATURES);
  traffic.edge_features = carver.take<float>(edges * EG_TRAFFIC_EDGE_FEATURES);
  traffic.addresses = carver.take<eg_address>(nodes);
  traffic.host_order = carver.take<uint64_t>(nodes);
  traffic.pair_order = carver.take<uint64_t>(nodes * Host::kPairs);
  traffic.degrees = carver.take<uint8_t>(nodes);
  return home;
}

const eg_tick* end_second_before(eg_traffic& traffic, double time) {
  const double offset = time - traffic.start;
  if (!traffic.open || !(offset >= 1 || offset < -kLateSeconds)) return nullptr;
  describe(traffic);
  traffic.open = false;
  return &traffic.tick;
}

void open_second(eg_traffic& traffic, double time) {
  const double step = traffic.hosts.now() ? floor(time) - traffic.start : 1;
  // Late input must not open a second that has already ended.
  traffic.start = step < 1 && step >= -kLateSeconds ? traffic.start + 1 : floor(time);
  // Everything has expired well before the longest step.
  traffic.hosts.advance(int64_t(fmin(fmax(step, 1), 3 * kMinute)));
  traffic.open = true;
}

void count(eg_traffic& traffic, Burst& burst, double time) {
  if (!traffic.open) open_second(traffic, time);
  const auto offset_s = float(time - traffic.start);
  traffic.hosts.count(burst, offset_s > 0 ? offset_s : 0);
}

const eg_tick* add_frame(eg_traffic& traffic, const eg_frame& frame) {
  const eg_tick* ended = end_second_before(traffic, frame.time);
  Burst burst;
  zero(burst);
  switch (parse_frame(frame, burst)) {
    case Parsed::kNotIp: ++traffic.counts.not_ip; break;
    case Parsed::kMalformed: ++traffic.counts.malformed; break;
    case Parsed::kPacket:
      traffic.counts.packets += int64_t(burst.packets);
      count(traffic, burst, frame.time);
  }
  return ended;
}

const eg_tick* add_flow(eg_traffic& traffic, const eg_flow& flow) {
  const eg_tick* ended = end_second_before(traffic, flow.time);
  Burst bursts[2] = {};
  split_flow(flow, bursts[0], bursts[1]);
  for (Burst& burst : bursts) {
    if (burst.packets > 0) count(traffic, burst, flow.time);
  }
  traffic.counts.packets += llrintf(bursts[0].packets + bursts[1].packets);
  return ended;
}

eg_status unknown_link_type(int32_t link_type, eg_error* error) {
  return fail(error, EG_BAD_ARGUMENT,
              "link type %d is not supported; capture Ethernet, Linux cooked (SLL, SLL2), raw IP "
              "or BSD loopback frames",
              link_type);
}

}  // namespace
}  // namespace eg

using namespace eg;

size_t eg_traffic_bytes(const eg_traffic_config* config) {
  if (!config || config->max_nodes < 1 || config->max_nodes > config->max_hosts ||
      config->max_hosts > EG_MAX_NODES) {
    return 0;
  }
  eg_traffic traffic = {};
  traffic.config = *config;
  Carver carver;
  carve(carver, traffic);
  return carver.bytes();
}

eg_status eg_traffic_create(const eg_traffic_config* config, void* memory, size_t bytes,
                            eg_traffic** traffic, eg_error* error) {
  if (!config || !traffic) return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  *traffic = nullptr;
  const size_t needed = eg_traffic_bytes(config);
  if (!needed) {
    return fail(error, EG_BAD_ARGUMENT, "choose 1 <= max_nodes <= max_hosts <= %d", EG_MAX_NODES);
  }
  if (const eg_status status = claim(memory, bytes, needed, error)) return status;
  eg_traffic made = {};
  made.config = *config;
  made.hosts.set_key(config->key);
  made.scale.compute();
  Carver carver(memory);
  *traffic = carve(carver, made);
  **traffic = made;
  return EG_OK;
}

eg_status eg_traffic_add_frame(eg_traffic* traffic, const eg_frame* frame, const eg_tick** ended,
                               eg_error* error) {
  if (!traffic || !frame || !ended || (frame->captured && !frame->data)) {
    return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  }
  *ended = nullptr;
  if (!knows_link_type(frame->link_type)) return unknown_link_type(frame->link_type, error);
  if (!isfinite(frame->time)) return fail(error, EG_BAD_ARGUMENT, "a frame has no time");
  *ended = add_frame(*traffic, *frame);
  return EG_OK;
}

eg_status eg_traffic_add_flows(eg_traffic* traffic, const eg_flow* flows, size_t count,
                               size_t* taken, const eg_tick** ended, eg_error* error) {
  if (!traffic || !taken || !ended || (count && !flows)) {
    return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  }
  *ended = nullptr;
  for (*taken = 0; *taken < count && !*ended; ++*taken) {
    if (const char* fault = fault_in(flows[*taken])) {
      return fail(error, EG_BAD_ARGUMENT, "a flow record %s", fault);
    }
    *ended = add_flow(*traffic, flows[*taken]);
  }
  return EG_OK;
}

eg_status eg_traffic_drain(eg_traffic* traffic, eg_pcap_next next, void* pcap, int32_t link_type,
                           int* outcome, const eg_tick** ended, eg_error* error) {
  if (!traffic || !next || !outcome || !ended) {
    return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  }
  *ended = nullptr;
  if (!knows_link_type(link_type)) return unknown_link_type(link_type, error);
  for (int frames = 0; frames < kFramesPerDrain && !*ended; ++frames) {
    const PcapHeader* header = nullptr;
    const unsigned char* data = nullptr;
    *outcome = next(pcap, static_cast<void*>(&header), &data);
    if (*outcome != 1) break;
    const double time = double(header->time.tv_sec) + double(header->time.tv_usec) / 1e6;
    *ended = add_frame(*traffic, {time, data, header->captured, header->length, link_type});
  }
  return EG_OK;
}

const eg_tick* eg_traffic_poll(eg_traffic* traffic, double now) {
  return end_second_before(*traffic, now);
}

void eg_traffic_listen(eg_traffic* traffic, double now) {
  if (!traffic->open && isfinite(now)) open_second(*traffic, now);
}

int64_t eg_traffic_node(const eg_traffic* traffic, const eg_address* address) {
  return traffic->hosts.node_id(*address);
}

const eg_address* eg_traffic_address(const eg_traffic* traffic, int64_t node) {
  for (uint32_t row = 0; row < traffic->tick.node_count; ++row) {
    if (traffic->nodes[row] == node) return &traffic->addresses[row];
  }
  return nullptr;
}

const eg_traffic_counts* eg_traffic_count(const eg_traffic* traffic) { return &traffic->counts; }
