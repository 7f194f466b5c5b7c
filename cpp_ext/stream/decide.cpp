// From class probabilities to flags, alarms and the result.
#include <math.h>

#include "stream/stream.h"

namespace eg {
namespace {

// Evidence is capped at this many times the alarm level, so that an alarm clears soon after its
// cause does.
constexpr float kEvidenceCap = 2;
// One late tick is a hiccup; this many in a row are another rate.
constexpr uint64_t kOffRateTicks = 2;

// A cumulative sum of how far the log-odds of an attack lie above the threshold's. The alarm rises
// when the sum reaches the level, and clears when it is back at zero.
uint8_t update_alarm(Node& node, float attack, float normal, const Rule& rule) {
  if (node.ticks_seen <= rule.warmup_ticks) return EG_QUIET;
  if (node.evidence == 0 && attack <= rule.threshold) return EG_QUIET;
  constexpr float kTiny = 1e-30F;
  const float odds = (attack * (1 - rule.threshold) + kTiny) / (normal * rule.threshold + kTiny);
  const float evidence = node.evidence + logf(odds), cap = kEvidenceCap * rule.alarm_level;
  node.evidence = evidence > cap ? cap : evidence > 0 ? evidence : 0;
  const bool was_on = node.alarm;
  node.alarm = was_on ? node.evidence > 0 : node.evidence >= rule.alarm_level;
  if (!node.alarm) return EG_QUIET;
  return was_on ? EG_SOUNDING : EG_RAISED;
}

uint8_t likeliest_attack(const float* probabilities, uint32_t classes) {
  uint32_t best = 1;
  for (uint32_t i = 2; i < classes; ++i) best = probabilities[i] > probabilities[best] ? i : best;
  return uint8_t(best);
}

}  // namespace

ResultArrays result_arrays(const eg_stream& stream, size_t nodes) {
  const eg_model_info& model = stream.model->info;
  ResultArrays arrays = {};
  arrays.nodes = reinterpret_cast<int64_t*>(stream.result + 1);
  arrays.scores = reinterpret_cast<float*>(arrays.nodes + nodes);
  arrays.outputs = arrays.scores + nodes;
  arrays.labels = reinterpret_cast<uint8_t*>(arrays.outputs + nodes * model.output_width);
  arrays.alarms = arrays.labels + nodes;
  arrays.stale = arrays.alarms + nodes;
  arrays.end = arrays.stale + model.feature_count + model.edge_feature_count;
  return arrays;
}

void decide(eg_stream& stream) {
  const Rule rule = stream.model->rule;
  const uint32_t classes = stream.model->info.class_count;
  const size_t width = stream.model->info.output_width;
  const Pending& pending = stream.pending;
  const uint32_t count = pending.tick.node_count;
  const ResultArrays out = result_arrays(stream, count);

  eg_verdict verdict = {};
  uint32_t flagged = 0;
  size_t highest = 0;
  for (size_t row = 0; row < count; ++row) {
    const float* probabilities = out.outputs + row * width;
    float score = 0;
    for (uint32_t i = 1; i < classes; ++i) score += probabilities[i];
    score = score < 1 ? score : 1;
    uint8_t label = 0;
    const bool odd =
        rule.anomaly_column && probabilities[rule.anomaly_column] > rule.anomaly_threshold;
    if (score > rule.threshold || odd) {
      label = likeliest_attack(probabilities, classes);
      verdict.attack |= rule.critical[label] != 0;
      ++flagged;
    }
    if (score > verdict.score) {
      verdict.score = score;
      highest = row;
    }
    Node& node = stream.table.node(pending.slots[row]);
    const uint8_t alarm = update_alarm(node, score, probabilities[0], rule);
    verdict.alarm |= alarm != EG_QUIET;
    verdict.ready |= node.ticks_seen > rule.warmup_ticks;
    out.scores[row] = score;
    out.labels[row] = label;
    out.alarms[row] = alarm;
  }
  verdict.attack |= float(flagged) > rule.share * float(count);
  if (verdict.attack || verdict.alarm) {
    verdict.label = likeliest_attack(out.outputs + highest * width, classes);
  }
  verdict.wrong_rate = stream.clock.off_rate >= kOffRateTicks;

  memmove(out.nodes, pending.tick.nodes, count * sizeof *out.nodes);
  memcpy(out.stale, pending.stale, out.end - out.stale);
  const auto bytes = uint32_t(out.end - reinterpret_cast<uint8_t*>(stream.result));
  *stream.result = {bytes,      count,       verdict,    stream.clock.evicted, out.nodes,
                    out.scores, out.outputs, out.labels, out.alarms,           out.stale};
}

}  // namespace eg
