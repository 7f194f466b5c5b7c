/* Runs the ticks on standard input through a model, and writes each one's outputs. A tick is its
 * two counts and then its four arrays, all as they lie in memory. */
#include <edgeguard.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void* read_array(size_t count, size_t size) {
  void* array = malloc(count * size + 1);
  if (!array || fread(array, size, count, stdin) != count) exit(3);
  return array;
}

static void check(eg_status status, const eg_error* error) {
  if (status == EG_OK) return;
  fputs(error->message, stderr);
  exit(1);
}

int main(int argc, char** argv) {
  eg_error error;
  eg_model* model = NULL;
  if (argc != 2) return 2;
  check(eg_model_load(argv[1], &model, &error), &error);
  const eg_model_info* info = eg_model_describe(model);
  fputs(info->isa, stderr);

  const eg_stream_config config = {512, 8192, 0};
  const size_t bytes = eg_stream_bytes(model, &config);
  void* memory = malloc(bytes);
  eg_stream* stream = NULL;
  check(eg_stream_create(model, &config, memory, bytes, &stream, &error), &error);

  uint32_t counts[2];
  while (fread(counts, sizeof counts, 1, stdin) == 1) {
    if (counts[0] > config.max_nodes || counts[1] > config.max_edges) exit(3);
    void* features = read_array(counts[0], info->feature_count * sizeof(float));
    void* nodes = read_array(counts[0], sizeof(int64_t));
    void* edges = read_array(counts[1], 2 * sizeof(int64_t));
    void* links = read_array((size_t)counts[1] * info->edge_feature_count, sizeof(float));
    const eg_tick tick = {counts[0], counts[1], features, nodes, edges, links, NAN};
    const eg_result* result = NULL;
    check(eg_predict(stream, &tick, &result, &error), &error);
    fwrite(result->outputs, info->output_width * sizeof(float), counts[0], stdout);
    free(features);
    free(nodes);
    free(edges);
    free(links);
  }
  free(memory);
  eg_model_free(model);
  return 0;
}
