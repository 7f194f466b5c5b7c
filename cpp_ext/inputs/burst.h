// What frames and flow records are both reduced to before they are counted.
#pragma once

#include <string.h>

#include "edgeguard.h"

namespace eg {

enum Protocol : uint8_t { kIcmp = 1, kTcp = 6, kUdp = 17, kIcmp6 = 58 };
enum TcpFlag : uint8_t { kFin = 1, kSyn = 2, kRst = 4, kPsh = 8, kAck = 16 };

constexpr uint32_t kMtu = 1500;

// Sorts of packet. One packet may be of several.
enum Kind {
  kBareSyns,
  kSynAcks,
  kResets,
  kFins,
  kTcpData,
  kUdpPackets,
  kIcmpPackets,
  kFragments,
  kFromService,
  kToService,
  kKinds
};

// Packets that went one way in one flow within a second. Counts of a flow record have fractions.
struct Burst {
  eg_address source, destination;
  float kinds[kKinds];
  float packets;
  float unprompted;       // those sent before any answer in the same record
  double bytes, squares;  // sums of IP lengths, and of their squares
  float payload;          // bytes after the transport header
  float span_s;           // from the first packet to the last
  uint16_t source_port, destination_port;
  uint8_t protocol;
  bool has_ports;
  bool refusal;  // a reset or an "unreachable", which invites nothing in return

  void add_sizes(double count, double size) {
    bytes += count * size;
    squares += count * size * size;
  }
};

constexpr uint8_t kMappedPrefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

inline bool is_ipv4(const eg_address& address) {
  return !memcmp(address.bytes, kMappedPrefix, sizeof kMappedPrefix);
}

inline uint32_t big_endian16(const uint8_t* at) { return uint32_t(at[0]) << 8 | at[1]; }
inline uint32_t big_endian32(const uint8_t* at) {
  return big_endian16(at) << 16 | big_endian16(at + 2);
}

// The ports below 1024, and those above that reflection attacks are known to use.
class ServicePorts {
 public:
  constexpr ServicePorts() {
    // OpenVPN, SQL Server, SSDP, Apple remote desktop, RDP, STUN, WS-Discovery, IPsec, SIP, mDNS,
    // CoAP, Ubiquiti, memcached, Steam, Plex, Jenkins, Dahua, BACnet.
    const int amplifiers[] = {1194, 1434, 1900,  3283,  3389,  3478,  3702,  4500,  5060,
                              5353, 5683, 10001, 11211, 27015, 32414, 33848, 37810, 47808};
    for (int word = 0; word < 1024 / 64; ++word) bits_[word] = ~uint64_t(0);
    for (const int port : amplifiers) bits_[port / 64] |= uint64_t(1) << port % 64;
  }
  bool has(uint16_t port) const { return bits_[port / 64] >> port % 64 & 1; }

 private:
  uint64_t bits_[65536 / 64] = {};
};

enum class Parsed { kPacket, kNotIp, kMalformed };

bool knows_link_type(int32_t link_type);
// The link type must be known. Reads nothing past the captured bytes.
Parsed parse_frame(const eg_frame& frame, Burst& burst);

// What is wrong with a record, or null.
const char* fault_in(const eg_flow& flow);
// One second of a record's packets, out and back. Either may have none.
void split_flow(const eg_flow& flow, Burst& out, Burst& back);

}  // namespace eg
