// The features that the accumulator's statistics amount to. docs/dstf-gkan.md defines them.
#include <math.h>

#include "inputs/links.h"

namespace eg {
namespace {

constexpr const char* kNames[EG_LINKS_FEATURES + EG_LINKS_EDGE_FEATURES] = {
    // of a node
    "x", "y", "located", "age", "activity", "silence", "links", "mean_rssi", "mean_gap",
    "claim_rms", "loss", "swing",
    // of an edge, which describes its destination as seen over one link
    "rssi", "range", "claim_error", "gap", "heard", "spread", "pdr", "delay"};

constexpr float kShortestDistance = 0.5F;  // metres; closer than this, RSSI says nothing

float mean_rssi(const Pair& pair) {
  const auto &a = pair.from[0].rssi, &b = pair.from[1].rssi;
  return (a.or_else(b.mean) + b.or_else(a.mean)) / 2;
}

bool present(const eg_links& links, const Pair& pair) {
  return (links.radios[pair.ends[0]].row | links.radios[pair.ends[1]].row) >= 0;
}

// NaN unless both ends claim a position.
float log_claimed_distance(const eg_links& links, const Pair& pair) {
  const Radio &a = links.radios[pair.ends[0]], &b = links.radios[pair.ends[1]];
  if (!a.located || !b.located) return NAN;
  const float dx = a.x - b.x, dy = a.y - b.y;
  return logf(dx * dx + dy * dy + kShortestDistance * kShortestDistance) / 2;
}

struct Line {
  float slope, intercept;
};

// Log distance against RSSI over the whole site, so that a model needs to know neither the site's
// size nor its radios. With few links it leans on a typical indoor channel.
Line fit_path_loss(const eg_links& links) {
  constexpr double kTypicalSlope = -0.085, kSlopeWeight = 50, kTypicalRssiAt1m = -45;
  double count = 1e-3, x = count * kTypicalRssiAt1m, y = 0, xx = x * kTypicalRssiAt1m, xy = 0;
  for (uint32_t i = 0; i < links.pair_count; ++i) {
    const Pair& pair = links.pairs[i];
    const double log_distance = present(links, pair) ? log_claimed_distance(links, pair) : NAN;
    if (isnan(log_distance)) continue;
    const double rssi = mean_rssi(pair);
    count += 1;
    x += rssi;
    y += log_distance;
    xx += rssi * rssi;
    xy += rssi * log_distance;
  }
  const double slope =
      (xy - x * y / count + kSlopeWeight * kTypicalSlope) / (xx - x * x / count + kSlopeWeight);
  return {float(slope), float((y - slope * x) / count)};
}

// Two edges for each pair, one into either end. Returns their number.
uint32_t describe_edges(eg_links& links) {
  const Line path_loss = fit_path_loss(links);
  size_t edge = 0;
  for (uint32_t i = 0; i < links.pair_count; ++i) {
    const Pair& pair = links.pairs[i];
    if (!present(links, pair)) continue;
    const float rssi = mean_rssi(pair);
    const float log_range = path_loss.slope * rssi + path_loss.intercept, range = expf(log_range);
    const float log_distance = log_claimed_distance(links, pair);
    const bool claimed = !isnan(log_distance);
    const float claim_error = claimed ? log_distance - log_range : 0;
    const bool paired = pair.from[0].rssi.count && pair.from[1].rssi.count;

    for (int end = 0; end < 2; ++end, ++edge) {
      const Direction &out = pair.from[end], &in = pair.from[1 - end];
      const float gap = paired ? out.rssi.mean - in.rssi.mean : 0;
      const float row[EG_LINKS_EDGE_FEATURES] = {rssi,
                                                 range,
                                                 claim_error,
                                                 gap,
                                                 out.heard.mean,
                                                 sqrtf(pair.variance.mean),
                                                 pair.pdr.or_else(NAN),
                                                 pair.delay.or_else(NAN)};
      memcpy(links.edge_features + edge * EG_LINKS_EDGE_FEATURES, row, sizeof row);
      links.edges[2 * edge] = links.ids[pair.ends[1 - end]];
      links.edges[2 * edge + 1] = links.ids[pair.ends[end]];

      LinkSums& sums = links.sums[links.radios[pair.ends[end]].row];
      sums.links += 1;
      sums.rssi += rssi;
      sums.paired += float(paired);
      sums.gap += gap;
      sums.claims += float(claimed);
      sums.claim_error += claim_error * claim_error;
    }
  }
  return uint32_t(edge);
}

void describe_nodes(eg_links& links) {
  constexpr float kNoSignal = -100;
  for (uint32_t i = 0; i < links.radio_count; ++i) {
    const Radio& radio = links.radios[i];
    if (radio.row < 0) continue;
    const LinkSums& sums = links.sums[radio.row];
    const float row[EG_LINKS_FEATURES] = {radio.x,
                                          radio.y,
                                          float(radio.located),
                                          float(radio.age),
                                          radio.activity.mean,
                                          float(links.tick - radio.last_tick),
                                          sums.links,
                                          sums.links > 0 ? sums.rssi / sums.links : kNoSignal,
                                          sums.gap / fmaxf(sums.paired, 1),
                                          sqrtf(sums.claim_error / fmaxf(sums.claims, 1)),
                                          radio.loss.or_else(0),
                                          radio.swing.or_else(0)};
    memcpy(links.features + size_t(radio.row) * EG_LINKS_FEATURES, row, sizeof row);
    links.nodes[radio.row] = links.ids[i];
  }
}

}  // namespace

eg_tick describe(eg_links& links, uint32_t rows) {
  memset(links.sums, 0, rows * sizeof *links.sums);
  const uint32_t edges = describe_edges(links);
  describe_nodes(links);
  const double end = (links.slot + 1) * links.config.period_s;
  return {rows, edges, links.features, links.nodes, links.edges, links.edge_features, end};
}

}  // namespace eg

const char* eg_links_feature(uint32_t index) {
  return index < sizeof eg::kNames / sizeof *eg::kNames ? eg::kNames[index] : nullptr;
}
