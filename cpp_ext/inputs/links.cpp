// Keeps the accumulator's tables: takes reports, ends ticks, and forgets what fell silent.
#include "inputs/links.h"

#include <math.h>

namespace eg {
namespace {

// A radio is in a tick while it has been in a report this recently.
constexpr int kPresentTicks = 8;
// Longer than a round of 16 channels, since a weak link may work on only one.
constexpr int kExpiryTicks = 20;
// A report from before the open tick counts in it. But this many in a row, each this many ticks
// behind, mean that the clock was set back.
constexpr int kSetBackReports = 64, kSetBackTicks = 20;

eg_links* carve(Carver& carver, eg_links& links) {
  const size_t nodes = links.config.max_nodes, edges = links.config.max_edges, pairs = edges / 2;
  auto* home = carver.take<eg_links>(1);
  links.radio_index.carve(carver, nodes, 2);
  links.pair_index.carve(carver, pairs, 2);
  links.ids = carver.take<int64_t>(nodes);
  links.pair_keys = carver.take<int64_t>(pairs);
  links.radios = carver.take<Radio>(nodes);
  links.pairs = carver.take<Pair>(pairs);
  links.sums = carver.take<LinkSums>(nodes);
  links.nodes = carver.take<int64_t>(nodes);
  links.edges = carver.take<int64_t>(2 * edges);
  links.features = carver.take<float>(nodes * EG_LINKS_FEATURES);
  links.edge_features = carver.take<float>(edges * EG_LINKS_EDGE_FEATURES);
  return home;
}

int64_t key_of(int32_t a, int32_t b) { return a < b ? int64_t(a) << 32 | b : int64_t(b) << 32 | a; }

void rebuild_indexes(eg_links& links) {
  links.radio_index.clear(links.config.max_nodes);
  links.pair_index.clear(links.config.max_edges / 2);
  for (uint32_t i = 0; i < links.radio_count; ++i) {
    links.radio_index.at(links.ids[i], links.ids) = int32_t(i);
  }
  for (uint32_t i = 0; i < links.pair_count; ++i) {
    links.pair_keys[i] = key_of(links.pairs[i].ends[0], links.pairs[i].ends[1]);
    links.pair_index.at(links.pair_keys[i], links.pair_keys) = int32_t(i);
  }
}

// There must be room.
int32_t find_or_add_radio(eg_links& links, int64_t id) {
  int32_t& radio = links.radio_index.at(id, links.ids);
  if (radio == Index::kAbsent) {
    radio = int32_t(links.radio_count++);
    links.ids[radio] = id;
    links.radios[radio] = {};
  }
  return radio;
}

Pair& find_or_add_pair(eg_links& links, int32_t a, int32_t b) {
  int32_t& pair = links.pair_index.at(key_of(a, b), links.pair_keys);
  if (pair == Index::kAbsent) {
    pair = int32_t(links.pair_count++);
    links.pair_keys[pair] = key_of(a, b);
    links.pairs[pair] = {{a, b}, {}, {}, {}, {}};
  }
  return links.pairs[pair];
}

bool has_room(const eg_links& links, const eg_link_report& report) {
  const uint32_t radios = links.config.max_nodes - links.radio_count;
  const uint32_t pairs = links.config.max_edges / 2 - links.pair_count;
  if (radios >= 2 && pairs >= 1) return true;
  const int32_t a = links.radio_index.at(report.source, links.ids);
  const int32_t b = links.radio_index.at(report.destination, links.ids);
  const uint32_t unknown = (a == Index::kAbsent) + (b == Index::kAbsent);
  if (unknown) return unknown <= radios && pairs >= 1;
  return pairs >= 1 || links.pair_index.at(key_of(a, b), links.pair_keys) != Index::kAbsent;
}

// Drops what will have been silent too long by the open tick. Claimed positions are kept.
void forget(eg_links& links) {
  const auto silent = [&](int64_t last_tick) { return links.tick - last_tick > kExpiryTicks; };
  const uint32_t radios_before = links.radio_count, pairs_before = links.pair_count;

  // `row` serves as each radio's new place, so that the pairs can follow before the radios move.
  int32_t kept = 0;
  for (uint32_t i = 0; i < radios_before; ++i) {
    Radio& radio = links.radios[i];
    if (radio.active && silent(radio.last_tick)) {
      radio = {radio.x, radio.y, radio.located, false, false, 0, 0, {}, {}, {}, 0};
    }
    radio.row = radio.active || radio.located ? kept++ : -1;
  }
  links.pair_count = 0;
  for (uint32_t i = 0; i < pairs_before; ++i) {
    Pair pair = links.pairs[i];
    for (Direction& direction : pair.from) {
      if (silent(direction.last_tick)) direction.rssi = {};
    }
    for (int32_t& end : pair.ends) end = links.radios[end].row;
    if ((pair.from[0].rssi.count || pair.from[1].rssi.count) &&
        (pair.ends[0] | pair.ends[1]) >= 0) {
      links.pairs[links.pair_count++] = pair;
    }
  }
  for (uint32_t i = 0; i < radios_before; ++i) {
    const int32_t place = links.radios[i].row;
    if (place < 0) continue;
    links.radios[place] = links.radios[i];
    links.ids[place] = links.ids[i];
  }
  links.radio_count = kept;
  if (links.radio_count < radios_before || links.pair_count < pairs_before) rebuild_indexes(links);
}

// Folds the open tick into the running shares, gives the present radios a row, and counts them.
uint32_t close_tick(eg_links& links) {
  int32_t rows = 0;
  for (uint32_t i = 0; i < links.radio_count; ++i) {
    Radio& radio = links.radios[i];
    radio.row = radio.active && links.tick - radio.last_tick < kPresentTicks ? rows++ : -1;
    if (!radio.active) continue;
    radio.activity.add(radio.heard_now);
    radio.age += radio.age < kLongMemory;
    radio.heard_now = false;
    radio.loss.closed = radio.swing.closed = true;
  }
  for (uint32_t i = 0; i < links.pair_count; ++i) {
    for (Direction& direction : links.pairs[i].from) {
      direction.heard.add(direction.heard_now);
      direction.heard_now = false;
    }
  }
  links.open = false;
  return rows;
}

double slot_of(const eg_links& links, double time) {
  // With a margin, since 0.3 / 0.1 is just under 3.
  const double slot = time / links.config.period_s;
  return floor(slot + fabs(slot) * 1e-15);
}

bool far_behind(const eg_links& links, double time) {
  return slot_of(links, time) < links.slot - kSetBackTicks;
}

bool beyond(const eg_links& links, double time) {
  return links.open && (slot_of(links, time) > links.slot ||
                        (links.far_behind >= kSetBackReports && far_behind(links, time)));
}

void open_tick(eg_links& links, double time) {
  // A late report must not open a tick that has already ended.
  const bool late = links.tick && slot_of(links, time) <= links.slot && !far_behind(links, time);
  links.slot = late ? links.slot + 1 : slot_of(links, time);
  links.open = true;
  ++links.tick;
  forget(links);
}

void record(eg_links& links, const eg_link_report& report) {
  const int32_t source = find_or_add_radio(links, report.source);
  const int32_t destination = find_or_add_radio(links, report.destination);
  Pair& pair = find_or_add_pair(links, source, destination);
  Radio &sender = links.radios[source], &receiver = links.radios[destination];
  Direction& direction = pair.from[source != pair.ends[0]];
  sender.active = receiver.active = sender.heard_now = direction.heard_now = true;
  sender.last_tick = receiver.last_tick = direction.last_tick = links.tick;
  if (direction.rssi.count) {
    const float swing = report.rssi_dbm - direction.rssi.mean;
    sender.swing.add(swing);
    pair.variance.add(swing * swing);
  }
  direction.rssi.add(report.rssi_dbm);
  if (isfinite(report.pdr)) {
    pair.pdr.add(report.pdr);
    receiver.loss.add(1 - report.pdr);
  }
  if (isfinite(report.delay_ms)) pair.delay.add(report.delay_ms);
}

// What is wrong with a report, or null.
const char* fault_in(const eg_link_report& report) {
  if (!isfinite(report.time)) return "has no time";
  if (report.source == report.destination) return "is from a node to itself";
  if (!(report.rssi_dbm >= -174 && report.rssi_dbm <= 30)) return "needs an RSSI of -174 to 30 dBm";
  if (isfinite(report.pdr) && (report.pdr < 0 || report.pdr > 1)) return "needs a pdr of 0 to 1";
  return nullptr;
}

eg_status no_room(const eg_links& links, eg_error* error) {
  return fail(error, EG_OVER_CAPACITY,
              "the accumulator is full at %u radios and %u edges; raise max_nodes or max_edges",
              links.radio_count, 2 * links.pair_count);
}

}  // namespace
}  // namespace eg

using namespace eg;

size_t eg_links_bytes(const eg_stream_config* config) {
  if (!within_limits(config) || config->period_s == 0) return 0;
  eg_links links = {};
  links.config = *config;
  Carver carver;
  carve(carver, links);
  return carver.bytes();
}

eg_status eg_links_create(const eg_stream_config* config, void* memory, size_t bytes,
                          eg_links** links, eg_error* error) {
  if (!config || !links) return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  *links = nullptr;
  if (const eg_status status = claim(memory, bytes, eg_links_bytes(config), error)) return status;
  eg_links made = {};
  made.config = *config;
  Carver carver(memory);
  *links = carve(carver, made);
  rebuild_indexes(made);
  **links = made;
  return EG_OK;
}

eg_status eg_links_place(eg_links* links, int64_t node, double x_m, double y_m, eg_error* error) {
  if (!links) return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  const bool located = !isnan(x_m) && !isnan(y_m);
  if (located && fmax(fabs(x_m), fabs(y_m)) > EG_LINKS_MAX_COORDINATE_M) {
    return fail(error, EG_BAD_ARGUMENT,
                "(%g, %g) is over 100 km from the origin; subtract a point near the site", x_m,
                y_m);
  }
  if (links->radio_index.at(node, links->ids) == Index::kAbsent) {
    if (!located) return EG_OK;
    if (links->radio_count == links->config.max_nodes) return no_room(*links, error);
  }
  Radio& radio = links->radios[find_or_add_radio(*links, node)];
  radio.located = located;
  radio.x = located ? float(x_m) : 0;
  radio.y = located ? float(y_m) : 0;
  return EG_OK;
}

int eg_links_tick(eg_links* links, double now, eg_tick* tick) {
  if (!beyond(*links, now)) return 0;
  *tick = describe(*links, close_tick(*links));
  return 1;
}

eg_status eg_links_add(eg_links* links, const eg_link_report* reports, size_t count, size_t* taken,
                       eg_error* error) {
  if (!links || !taken || (count && !reports)) {
    return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  }
  for (*taken = 0; *taken < count; ++*taken) {
    const eg_link_report& report = reports[*taken];
    if (const char* fault = fault_in(report)) {
      return fail(error, EG_BAD_ARGUMENT, "a link report %s", fault);
    }
    if (beyond(*links, report.time)) break;
    if (!links->open) open_tick(*links, report.time);
    if (!has_room(*links, report)) return no_room(*links, error);
    links->far_behind = far_behind(*links, report.time) ? links->far_behind + 1 : 0;
    record(*links, report);
  }
  return EG_OK;
}
