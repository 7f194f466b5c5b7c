/* Feeds the counters every prefix of some frames, spoilt at random, and wild flow records at wild
 * times. Fails if a feature is negative or not finite. For each frame, standard input has a link
 * type, a length, and that many bytes, in decimal. */
#include <edgeguard.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char memory[1 << 20];
static int ticks, faults;

static uint32_t below(uint32_t limit) {
  static uint64_t state;
  state = state * 6364136223846793005U + 1;
  return (uint32_t)(state >> 33) % limit;
}

static double any_amount(void) {
  static const double amounts[] = {0, 1e-300, 2e-6, 0.3, 1, 2, 60, 1500, 1e9, 1e15};
  return amounts[below(sizeof amounts / sizeof *amounts)];
}

static double any_time(void) {
  static double now;
  now += 0.01;
  return below(500) ? now : (below(3) - 1.0) * any_amount() * any_amount() * 1e200;
}

static void check_values(const float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) faults += !isfinite(values[i]) || values[i] < 0;
}

static void check(eg_status status, const eg_tick* tick) {
  faults += status != EG_OK;
  if (!tick) return;
  ++ticks;
  check_values(tick->features, tick->node_count * EG_TRAFFIC_FEATURES);
  check_values(tick->edge_features, tick->edge_count * EG_TRAFFIC_EDGE_FEATURES);
}

static void try_frame(eg_traffic* traffic, int link_type, const uint8_t* whole, uint32_t captured) {
  /* A block of its own, so that the sanitiser sees a read past the end. */
  uint8_t* data = malloc(captured + 1);
  if (!data) abort();
  memcpy(data + 1, whole, captured);
  for (uint32_t spoilt = below(4) ? below(4) : captured; captured && spoilt; --spoilt) {
    data[1 + below(captured)] = (uint8_t)below(256);
  }
  const eg_frame frame = {any_time(), data + 1, captured, below(9) ? below(70000) : ~0U, link_type};
  const eg_tick* tick = NULL;
  const eg_status status = eg_traffic_add_frame(traffic, &frame, &tick, NULL);
  check(status, tick);
  free(data);
}

static void try_flow(eg_traffic* traffic) {
  eg_flow flow = {.time = any_time()};
  flow.duration_s = any_amount();
  flow.packets = any_amount();
  flow.reply_packets = any_amount();
  flow.bytes = any_amount();
  flow.reply_bytes = any_amount();
  flow.source.bytes[0] = (uint8_t)below(40);
  flow.destination.bytes[0] = (uint8_t)below(3);
  flow.source_port = (uint16_t)below(65536);
  flow.protocol = below(2) ? 6 : (uint8_t)below(20);
  flow.flags = (uint8_t)below(256);
  flow.reply_flags = (uint8_t)below(256);
  const eg_tick* tick = NULL;
  size_t taken = 0;
  const eg_status status = eg_traffic_add_flows(traffic, &flow, 1, &taken, &tick, NULL);
  check(status, tick);
}

static int number(void) {
  char word[16];
  return scanf("%15s", word) == 1 ? (int)strtol(word, NULL, 10) : -1;
}

int main(void) {
  const eg_traffic_config config = {12, 20, {1}};
  eg_traffic* traffic = NULL;
  if (eg_traffic_create(&config, memory, sizeof memory, &traffic, NULL)) return 1;
  for (int link_type = 0; (link_type = number()) >= 0;) {
    uint8_t whole[256] = {0};
    const uint8_t length = (uint8_t)number();
    for (int i = 0; i < length; ++i) whole[i] = (uint8_t)number();
    for (uint32_t i = 0; i < 20U * length; ++i) try_frame(traffic, link_type, whole, i / 20 + 1);
  }
  const eg_traffic_counts counts = *eg_traffic_count(traffic);
  for (int i = 0; i < 100000; ++i) try_flow(traffic);
  printf("%d %.0f %.0f %.0f\n", ticks, (double)counts.packets, (double)counts.not_ip,
         (double)counts.malformed);
  return faults != 0;
}
