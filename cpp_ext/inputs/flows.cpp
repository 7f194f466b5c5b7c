// From a flow record to the packets that it most likely summarises.
#include <math.h>

#include "inputs/burst.h"

namespace eg {
namespace {

// Keeps every sum of squares finite.
constexpr double kMaxCount = 1e15;
// A TCP header with timestamps, as most systems send, and the longest that a SYN usually has.
constexpr double kTcpHeader = 32, kSynHeader = 44;

// One direction of a record, at its rate for a second.
struct Half {
  double packets, bytes;
  uint8_t flags;
};

// A record tells which flags were seen, but not how often. In a connection each is sent once; a
// half that shows nothing else consists of them.
void guess_flags(const Half& half, const Half& other, bool began, bool has_data, Burst& burst) {
  const float all = burst.packets, one = fminf(all, 1);
  const bool acks = half.flags & kAck, closes = half.flags & (kFin | kRst);
  if (half.flags & kSyn) {
    const bool only_syns = !has_data && !closes;
    if (!acks) {
      burst.kinds[kBareSyns] = closes ? fmaxf(all - 1, all / 2) : all;
    } else if (!began) {
      burst.kinds[kSynAcks] = only_syns && !(other.flags & kAck) ? all : one;
    } else if (only_syns && !(other.flags & kSyn)) {
      burst.kinds[kSynAcks] = all;  // reflected from a SYN that someone else sent
    } else {
      burst.kinds[kBareSyns] = one;
    }
  }
  burst.refusal = (half.flags & ~kAck) == kRst && !has_data;
  if (half.flags & kRst) burst.kinds[kResets] = burst.refusal ? all : one;
  if (half.flags & kFin) burst.kinds[kFins] = one;
}

void guess_tcp(const Half& half, const Half& other, bool began, double ip_header, Burst& burst) {
  const double size = half.bytes / half.packets, bare = fmin(size, ip_header + kTcpHeader);
  const bool has_data = half.flags & kPsh ? size > ip_header + 20 : size > ip_header + kSynHeader;
  guess_flags(half, other, began, has_data, burst);
  if (!has_data) {
    burst.add_sizes(half.packets, size);
    return;
  }
  // Half of the packets carry data, or as many more as it takes.
  const double payload = half.bytes - half.packets * bare;
  const double full = fmin(half.packets, fmax(half.packets / 2, payload / (kMtu - bare)));
  burst.add_sizes(half.packets - full, bare);
  burst.add_sizes(full, bare + payload / full);
  burst.kinds[kTcpData] = float(full);
  burst.payload = float(payload);
}

void fill(const eg_flow& flow, const Half& half, const Half& other, bool began, Burst& burst) {
  burst.source = began ? flow.source : flow.destination;
  burst.destination = began ? flow.destination : flow.source;
  burst.source_port = began ? flow.source_port : flow.destination_port;
  burst.destination_port = began ? flow.destination_port : flow.source_port;
  burst.protocol = flow.protocol;
  burst.has_ports = flow.protocol == kTcp || flow.protocol == kUdp;
  // A rarer packet than this is none, which keeps every share finite.
  if (half.packets < 1e-6) return;
  burst.packets = burst.unprompted = float(half.packets);
  burst.span_s = half.packets > 1 ? float(fmin(flow.duration_s, 1)) : 0;

  const double ip_header = is_ipv4(flow.source) ? 20 : 40;
  if (flow.protocol == kTcp) {
    guess_tcp(half, other, began, ip_header, burst);
    return;
  }
  const bool has_header = burst.has_ports || flow.protocol == kIcmp || flow.protocol == kIcmp6;
  burst.add_sizes(half.packets, half.bytes / half.packets);
  burst.payload = float(fmax(0, half.bytes - half.packets * (ip_header + 8 * has_header)));
}

bool is_count(double value) { return value >= 0 && value <= kMaxCount; }

}  // namespace

const char* fault_in(const eg_flow& flow) {
  if (!isfinite(flow.time)) return "has no time";
  if (!is_count(flow.duration_s)) return "needs a duration of 0 to 1e15 seconds";
  if (!is_count(flow.packets) || !is_count(flow.reply_packets) || !is_count(flow.bytes) ||
      !is_count(flow.reply_bytes)) {
    return "needs packet and byte counts of 0 to 1e15";
  }
  return nullptr;
}

void split_flow(const eg_flow& flow, Burst& out, Burst& back) {
  const double seconds = fmax(flow.duration_s, 1);
  const Half sent = {flow.packets / seconds, flow.bytes / seconds, flow.flags};
  const Half replied = {flow.reply_packets / seconds, flow.reply_bytes / seconds, flow.reply_flags};
  fill(flow, sent, replied, true, out);
  fill(flow, replied, sent, false, back);
  if (back.packets > 0 && !back.refusal) out.unprompted = fminf(out.packets, 1);
}

}  // namespace eg
