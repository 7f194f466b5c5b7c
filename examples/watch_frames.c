/* Feeds an Ethernet interface's frames through edgeguard.h, and prints each flood's victim.
 *
 *   watch_frames graphfed.egm eth0
 *
 * It reads a Linux packet socket, which needs CAP_NET_RAW. Firmware could as well pass frames from
 * its driver.
 */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <arpa/inet.h>
#include <edgeguard.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

enum { MAX_NODES = 256, MAX_HOSTS = 4096, HEADER_BYTES = 192, ETHERNET = 1, WAIT_MS = 100 };

static eg_error error;

static void require(int ok, const char* otherwise) {
  if (ok) return;
  fprintf(stderr, "watch_frames: %s\n", otherwise);
  exit(2);
}

static void check(eg_status status) { require(status == EG_OK, error.message); }

static int listen_on(const char* name) {
  const int index = (int)if_nametoindex(name), wire = socket(AF_PACKET, SOCK_RAW, 0);
  const struct sockaddr_ll link = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = index};
  const struct packet_mreq all = {.mr_ifindex = index, .mr_type = PACKET_MR_PROMISC};
  require(index && wire >= 0 && !bind(wire, (const struct sockaddr*)&link, sizeof link) &&
              !setsockopt(wire, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &all, sizeof all),
          "no such interface, or no CAP_NET_RAW");
  return wire;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void judge(const eg_model* model, eg_stream* stream, const eg_traffic* traffic,
                  const eg_tick* tick) {
  const eg_result* result = NULL;
  check(eg_predict(stream, tick, &result, &error));
  for (size_t row = 0; row < result->node_count; ++row) {
    const char* label = eg_model_describe(model)->classes[result->labels[row]];
    if (result->alarms[row] != EG_RAISED || strcmp(label, "victim") != 0) continue;
    char address[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, eg_traffic_address(traffic, result->nodes[row]), address, sizeof address);
    printf("%.0f %s is under attack, score %.3f\n", tick->time, address, result->scores[row]);
    fflush(stdout);
  }
}

int main(int argc, char** argv) {
  require(argc == 3, "usage: watch_frames MODEL INTERFACE");
  eg_model* model = NULL;
  check(eg_model_load(argv[1], &model, &error));
  require(eg_model_describe(model)->feature_count == EG_TRAFFIC_FEATURES &&
              eg_model_describe(model)->edge_feature_count == EG_TRAFFIC_EDGE_FEATURES,
          "this is not a model of traffic");

  /* Room for several ticks' nodes, so that spoofed sources do not push a victim's evidence out. */
  const eg_stream_config room = {4 * MAX_NODES, MAX_NODES * EG_TRAFFIC_EDGES_PER_NODE, 0};
  eg_traffic_config config = {MAX_NODES, MAX_HOSTS, {0}};
  require(getentropy(config.key, sizeof config.key) == 0, "no random key");
  const size_t stream_bytes = eg_stream_bytes(model, &room);
  const size_t traffic_bytes = eg_traffic_bytes(&config);
  char* memory = malloc(stream_bytes + traffic_bytes);
  require(memory != NULL, "out of memory");
  eg_stream* stream = NULL;
  eg_traffic* traffic = NULL;
  check(eg_stream_create(model, &room, memory, stream_bytes, &stream, &error));
  check(eg_traffic_create(&config, memory + stream_bytes, traffic_bytes, &traffic, &error));

  for (struct pollfd wire = {listen_on(argv[2]), POLLIN, 0};;) {
    char data[HEADER_BYTES];
    const eg_tick* ended = NULL;
    const ssize_t length = recv(wire.fd, data, sizeof data, MSG_TRUNC | MSG_DONTWAIT);
    if (length >= 0) {
      const uint32_t kept = length < HEADER_BYTES ? (uint32_t)length : HEADER_BYTES;
      const eg_frame frame = {now(), data, kept, (uint32_t)length, ETHERNET};
      check(eg_traffic_add_frame(traffic, &frame, &ended, &error));
    } else if (poll(&wire, 1, WAIT_MS) == 0) {
      ended = eg_traffic_poll(traffic, now());
    }
    if (ended) judge(model, stream, traffic, ended);
  }
}
