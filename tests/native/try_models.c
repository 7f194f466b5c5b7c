/* Loads each file, runs those that load on a few ticks, and prints how many were of each kind. */
#include <edgeguard.h>
#include <stdio.h>
#include <stdlib.h>

enum { NODES = 19, EDGES = 40 };

static void run(const eg_model* model) {
  const eg_model_info* info = eg_model_describe(model);
  const eg_stream_config config = {NODES, EDGES, 0};
  const size_t bytes = eg_stream_bytes(model, &config);
  void* memory = malloc(bytes);
  float* features = calloc((size_t)NODES * info->feature_count, sizeof(float));
  float* links = calloc((size_t)EDGES * info->edge_feature_count + 1, sizeof(float));
  int64_t edges[2 * EDGES];
  for (int i = 0; i < 2 * EDGES; ++i) edges[i] = i * i % NODES;

  eg_stream* stream = NULL;
  if (eg_stream_create(model, &config, memory, bytes, &stream, NULL) != EG_OK) abort();
  for (int i = 0; i < 5; ++i) {
    const eg_tick tick = {NODES, EDGES, features, NULL, edges, links, i};
    const eg_status status = eg_predict(stream, &tick, NULL, NULL);
    if (status != EG_OK && status != EG_NOT_FINITE) abort();
  }
  free(links);
  free(features);
  free(memory);
}

int main(int argc, char** argv) {
  int refused = 0;
  for (int i = 1; i < argc; ++i) {
    eg_model* model = NULL;
    if (eg_model_load(argv[i], &model, NULL) == EG_OK) {
      run(model);
    } else {
      ++refused;
    }
    eg_model_free(model);
  }
  printf("%d %d\n", refused, argc - 1 - refused);
  return 0;
}
