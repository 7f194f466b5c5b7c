// From the bytes of a frame to the packets that it carried.
#include "inputs/burst.h"

namespace eg {
namespace {

enum LinkType : int32_t {
  kBsdLoopback = 0,
  kEthernet = 1,
  kRaw = 12,
  kOpenBsdRaw = 14,
  kRawInFiles = 101,
  kOpenBsdLoopback = 108,
  kSll = 113,
  kRawIpv4 = 228,
  kRawIpv6 = 229,
  kSll2 = 276
};

enum EtherType : uint32_t {
  kOther = 0,
  kIpv4 = 0x0800,
  kVlan = 0x8100,
  kIpv6 = 0x86dd,
  kMpls = 0x8847,
  kPppoe = 0x8864,
  kQinQ = 0x88a8,
  kOldQinQ = 0x9100,
  kCutShort = 0x10000
};

enum Extension : uint8_t {
  kHopByHop = 0,
  kRouting = 43,
  kFragment = 44,
  kAuthentication = 51,
  kDestinationOptions = 60
};

constexpr uint8_t kUnreachable = 3, kUnreachable6 = 1;

// A place in a frame. It may move past the end, and then `has` nothing.
struct Reader {
  const uint8_t* data;
  size_t captured, at;

  bool has(size_t bytes) const { return at + bytes <= captured; }
  const uint8_t* here() const { return data + at; }

  // Steps over a header that names the next at `offset`.
  uint32_t next_type(size_t header, size_t offset) {
    if (!has(header)) return kCutShort;
    const uint32_t type = big_endian16(here() + offset);
    at += header;
    return type;
  }
};

uint32_t type_by_version(const Reader& reader) {
  if (!reader.has(1)) return kCutShort;
  const int version = *reader.here() >> 4;
  return version == 4 ? kIpv4 : version == 6 ? kIpv6 : kOther;
}

uint32_t skip_loopback(Reader& reader) {
  if (!reader.has(4)) return kCutShort;
  // The family is in the byte order of whoever wrote it, and each system numbers IPv6 differently.
  const int family = reader.here()[0] | reader.here()[3];
  reader.at += 4;
  if (family == 2) return kIpv4;
  return family == 10 || family == 23 || family == 24 || family == 28 || family == 30 ? kIpv6
                                                                                      : kOther;
}

uint32_t skip_link(Reader& reader, int32_t link_type) {
  switch (link_type) {
    case kEthernet: return reader.next_type(14, 12);
    case kSll: return reader.next_type(16, 14);
    case kSll2: return reader.next_type(20, 0);
    case kBsdLoopback:
    case kOpenBsdLoopback: return skip_loopback(reader);
    default: return type_by_version(reader);
  }
}

uint32_t skip_tags(Reader& reader, uint32_t type) {
  while (type == kVlan || type == kQinQ || type == kOldQinQ) type = reader.next_type(4, 2);
  if (type == kPppoe) {
    const uint32_t ppp = reader.next_type(8, 6);
    return ppp == 0x21 ? kIpv4 : ppp == 0x57 ? kIpv6 : ppp & kCutShort;
  }
  if (type == kMpls) {
    constexpr uint32_t kLastLabel = 0x100;
    while (!(reader.next_type(4, 2) & (kLastLabel | kCutShort))) continue;
    return type_by_version(reader);
  }
  return type;
}

struct Datagram {
  size_t length;  // 0 where segmentation offload left it blank
  bool fragment;
  bool continued;  // a later fragment, which has no transport header
};

// Written as two words, which is how it is read back.
void map_ipv4(const uint8_t* bytes, eg_address& address) {
  uint32_t ipv4 = 0;
  memcpy(&ipv4, bytes, 4);
  const uint64_t words[2] = {0, uint64_t(ipv4) << 32 | 0xffff0000};
  memcpy(address.bytes, words, 16);
}

bool read_ipv4(Reader& reader, Datagram& datagram, Burst& burst) {
  if (!reader.has(20)) return false;
  const uint8_t* header = reader.here();
  if (header[0] < 0x45 || header[0] > 0x4f) return false;
  const uint32_t fragment = big_endian16(header + 6);
  datagram = {big_endian16(header + 2), (fragment & 0x3fff) != 0, (fragment & 0x1fff) != 0};
  burst.protocol = header[9];
  map_ipv4(header + 12, burst.source);
  map_ipv4(header + 16, burst.destination);
  reader.at += (header[0] & 15) * 4;
  return true;
}

bool is_extension(uint8_t protocol) {
  return protocol == kHopByHop || protocol == kRouting || protocol == kFragment ||
         protocol == kAuthentication || protocol == kDestinationOptions;
}

bool read_ipv6(Reader& reader, Datagram& datagram, Burst& burst) {
  if (!reader.has(40) || *reader.here() >> 4 != 6) return false;
  const uint8_t* header = reader.here();
  const size_t payload = big_endian16(header + 4);
  datagram = {payload ? 40 + payload : 0, false, false};
  burst.protocol = header[6];
  memcpy(burst.source.bytes, header + 8, 16);
  memcpy(burst.destination.bytes, header + 24, 16);
  reader.at += 40;
  while (is_extension(burst.protocol) && !datagram.continued && reader.has(8)) {
    header = reader.here();
    if (burst.protocol == kFragment) {
      datagram.fragment = true;
      datagram.continued = big_endian16(header + 2) >> 3;
      reader.at += 8;
    } else {
      reader.at += burst.protocol == kAuthentication ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
    }
    burst.protocol = header[0];
  }
  return true;
}

// Returns the length of the transport header. What was not captured is taken to be the usual.
size_t read_transport(const Reader& reader, Burst& burst) {
  if (burst.protocol == kIcmp || burst.protocol == kIcmp6) {
    const uint8_t unreachable = burst.protocol == kIcmp ? kUnreachable : kUnreachable6;
    burst.refusal = reader.has(1) && *reader.here() == unreachable;
    return 8;
  }
  if (burst.protocol != kTcp && burst.protocol != kUdp) return 0;
  if (reader.has(4)) {
    burst.has_ports = true;
    burst.source_port = big_endian16(reader.here());
    burst.destination_port = big_endian16(reader.here() + 2);
  }
  if (burst.protocol == kUdp) return 8;
  if (!reader.has(14)) return 20;
  const uint8_t words = reader.here()[12] >> 4, flags = reader.here()[13];
  burst.kinds[kBareSyns] = (flags & (kSyn | kAck)) == kSyn;
  burst.kinds[kSynAcks] = (flags & (kSyn | kAck)) == (kSyn | kAck);
  burst.kinds[kFins] = (flags & kFin) != 0;
  burst.kinds[kResets] = burst.refusal = flags & kRst;
  return words < 5 ? 20 : words * 4;
}

}  // namespace

bool knows_link_type(int32_t link_type) {
  switch (link_type) {
    case kBsdLoopback:
    case kEthernet:
    case kRaw:
    case kOpenBsdRaw:
    case kRawInFiles:
    case kOpenBsdLoopback:
    case kSll:
    case kRawIpv4:
    case kRawIpv6:
    case kSll2: return true;
    default: return false;
  }
}

Parsed parse_frame(const eg_frame& frame, Burst& burst) {
  Reader reader = {static_cast<const uint8_t*>(frame.data), frame.captured, 0};
  const uint32_t type = skip_tags(reader, skip_link(reader, frame.link_type));
  if (type != kIpv4 && type != kIpv6)
    return type == kCutShort ? Parsed::kMalformed : Parsed::kNotIp;

  const size_t start = reader.at;
  Datagram datagram = {};
  if (!(type == kIpv4 ? read_ipv4(reader, datagram, burst) : read_ipv6(reader, datagram, burst))) {
    return Parsed::kMalformed;
  }
  const size_t on_wire = (frame.length > frame.captured ? frame.length : frame.captured) - start;
  const bool whole_tcp = burst.protocol == kTcp && !datagram.fragment;
  size_t length = datagram.length;
  if (length == 0) length = whole_tcp ? on_wire : type == kIpv6 ? 40 : 0;
  if (length < reader.at - start) return Parsed::kMalformed;

  // Padding after the datagram is not its transport header.
  if (reader.captured > start + length) reader.captured = start + length;
  const size_t headers =
      reader.at - start + (datagram.continued ? 0 : read_transport(reader, burst));
  const size_t payload = length > headers ? length - headers : 0;

  // A length that the wire does not bear out must not multiply a packet.
  size_t full = 0;
  if (length > kMtu && whole_tcp && length <= on_wire && headers < kMtu / 2) {
    full = (payload - 1) / (kMtu - headers);
    burst.add_sizes(double(full), kMtu);
  }
  burst.add_sizes(1, double(int64_t(length - full * (kMtu - headers))));
  burst.packets = burst.unprompted = float(int64_t(full + 1));
  burst.payload = float(int64_t(payload));
  burst.kinds[kTcpData] = burst.protocol == kTcp && payload ? burst.packets : 0;
  burst.kinds[kFragments] = datagram.fragment;
  return Parsed::kPacket;
}

}  // namespace eg
