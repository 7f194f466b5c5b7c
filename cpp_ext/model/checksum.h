#pragma once

#include <stddef.h>
#include <stdint.h>

namespace eg {

// CRC-32 as zlib computes it. It finds damage; it is no defence against forgery.
inline uint32_t checksum(const uint8_t* data, size_t bytes) {
  uint32_t table[256];
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t entry = byte;
    for (int bit = 0; bit < 8; ++bit) entry = (entry >> 1) ^ (entry & 1 ? 0xedb88320U : 0);
    table[byte] = entry;
  }
  uint32_t crc = ~0U;
  for (size_t i = 0; i < bytes; ++i) crc = table[(crc ^ data[i]) & 0xff] ^ (crc >> 8);
  return ~crc;
}

}  // namespace eg
