// The rows that a kernel works on in one call.
#pragma once

#include "kernels/vector.h"

namespace eg {
namespace {

struct Tile {
  const Frame& frame;
  float* const* columns;
  int kept;
  int start;  // first row
  int vectors;

  EG_INLINE Float* column(const Columns& tensor, int channel) const {
    const int index = tensor.index[channel];
    return (Float*)(columns[index] + (index < kept ? start : 0));
  }

  // A column of every node, for kernels that reach across edges.
  EG_INLINE float* node_column(const Columns& tensor, int channel) const {
    return frame.spaces[kNodes].columns[tensor.index[channel]];
  }
};

EG_INLINE Tile tile_at(const Frame& frame, Domain domain, int start, int rows) {
  const Space& space = frame.spaces[domain];
  return {frame, space.columns, space.kept, start, rows / kLanes};
}

}  // namespace
}  // namespace eg
