// The traffic counters: the hosts, the clock, and room for the tick that describes them.
#pragma once

#include "inputs/hosts.h"

struct eg_traffic {
  eg_traffic_config config;
  eg_traffic_counts counts;
  bool open;
  double start;  // of the latest second, by the caller's clock

  eg::Hosts hosts;
  eg::DistinctScale scale;

  eg_tick tick;
  int64_t *nodes, *edges;
  float *features, *edge_features;
  eg_address* addresses;
  uint64_t *host_order, *pair_order;
  uint8_t* degrees;
};

namespace eg {

// Fills in the tick of the open second.
void describe(eg_traffic& traffic);

}  // namespace eg
