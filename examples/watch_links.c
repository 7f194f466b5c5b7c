/* Feeds link reports through edgeguard.h, and prints the alarms that `edgeguard detect` gives.
 *
 *   edgeguard simulate wireless -o site --sites 1
 *   watch_links model.egm site/nodes.csv site/links.csv 300
 *
 * Firmware would take its reports from the radio stack. This reads the files as `simulate` writes
 * them: node,x,y and time,src,dst,rssi,pdr,delay, with times in seconds.
 */
#include <edgeguard.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NODES = 1024, MAX_EDGES = 16384, NAME_BYTES = 32, LINE_BYTES = 256 };

static char names[MAX_NODES][NAME_BYTES];
static int64_t name_count;
static eg_error error;

static void require(int ok, const char* otherwise) {
  if (ok) return;
  fprintf(stderr, "watch_links: %s\n", otherwise);
  exit(2);
}

static void check(eg_status status) { require(status == EG_OK, error.message); }

/* The library knows nodes by number; here that is the order in which they were first named. */
static int64_t id_of(const char* name) {
  for (int64_t id = 0; id < name_count; ++id) {
    if (strcmp(names[id], name) == 0) return id;
  }
  require(name_count < MAX_NODES && strlen(name) < NAME_BYTES, "too many nodes, or a long name");
  memcpy(names[name_count], name, strlen(name) + 1);
  return name_count++;
}

/* Cuts the next cell off a line. */
static const char* cell(char** line) {
  char* start = *line;
  char* end = strpbrk(start, ",\r\n");
  if (end) *end = '\0';
  *line = end ? end + 1 : strchr(start, '\0');
  return start;
}

static double number(char** line) {
  const char* text = cell(line);
  char* end = NULL;
  const double value = strtod(text, &end);
  require(*end == '\0', "a cell is not a number");
  return *text ? value : NAN;
}

static FILE* open_past_header(const char* path, char* line) {
  FILE* file = fopen(path, "r");
  require(file && fgets(line, LINE_BYTES, file), "cannot read a table");
  return file;
}

static void judge(const eg_model* model, eg_stream* stream, const eg_tick* tick) {
  const eg_model_info* info = eg_model_describe(model);
  const uint32_t locations = eg_model_output(model, "locations")->offset;
  const uint32_t support = eg_model_output(model, "support")->offset;
  const eg_result* result = NULL;
  check(eg_predict(stream, tick, &result, &error));
  for (size_t row = 0; row < result->node_count; ++row) {
    if (result->alarms[row] != EG_RAISED) continue;
    const float* outputs = result->outputs + row * info->output_width;
    printf("%.0f %s %s score %.3f", tick->time, names[result->nodes[row]],
           info->classes[result->labels[row]], result->scores[row]);
    if (outputs[support] > 0) printf(" at %.2f %.2f", outputs[locations], outputs[locations + 1]);
    putchar('\n');
  }
}

int main(int argc, char** argv) {
  require(argc == 5, "usage: watch_links MODEL NODES_CSV LINKS_CSV TICK_SECONDS");
  eg_model* model = NULL;
  check(eg_model_load(argv[1], &model, &error));
  require(eg_model_describe(model)->feature_count == EG_LINKS_FEATURES &&
              eg_model_describe(model)->edge_feature_count == EG_LINKS_EDGE_FEATURES &&
              eg_model_output(model, "locations") && eg_model_output(model, "support"),
          "this is not a model of radio links");

  /* All the memory that will ever be needed. It could as well be static. */
  const eg_stream_config config = {MAX_NODES, MAX_EDGES, strtod(argv[4], NULL)};
  const size_t stream_bytes = eg_stream_bytes(model, &config);
  const size_t links_bytes = eg_links_bytes(&config);
  require(stream_bytes && links_bytes, "the tick must be a positive number of seconds");
  char* memory = malloc(stream_bytes + links_bytes);
  require(memory != NULL, "out of memory");
  eg_stream* stream = NULL;
  eg_links* links = NULL;
  check(eg_stream_create(model, &config, memory, stream_bytes, &stream, &error));
  check(eg_links_create(&config, memory + stream_bytes, links_bytes, &links, &error));

  char line[LINE_BYTES];
  FILE* file = open_past_header(argv[2], line);
  for (char* at = line; fgets(line, sizeof line, file); at = line) {
    const int64_t node = id_of(cell(&at));
    const double x = number(&at);
    check(eg_links_place(links, node, x, number(&at), &error));
  }
  fclose(file);

  eg_tick tick;
  file = open_past_header(argv[3], line);
  for (char* at = line; fgets(line, sizeof line, file); at = line) {
    eg_link_report report;
    report.time = number(&at);
    report.source = id_of(cell(&at));
    report.destination = id_of(cell(&at));
    report.rssi_dbm = (float)number(&at);
    report.pdr = (float)number(&at);
    report.delay_ms = (float)number(&at);

    if (eg_links_tick(links, report.time, &tick)) judge(model, stream, &tick);
    size_t taken = 0;
    if (eg_links_add(links, &report, 1, &taken, &error) != EG_OK) {
      fprintf(stderr, "watch_links: skipped a report: %s\n", error.message);
    }
  }
  if (eg_links_tick(links, INFINITY, &tick)) judge(model, stream, &tick);

  fclose(file);
  free(memory);
  eg_model_free(model);
  return 0;
}
