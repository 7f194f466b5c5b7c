// A stream's memory as bytes: a header, then each node from the stalest to the freshest.
#include "model/checksum.h"
#include "stream/stream.h"

namespace eg {
namespace {

constexpr char kMagic[] = {'E', 'G', 'S', 1};

struct Header {
  char magic[4];
  uint32_t checksum;  // of all that follows it
  char digest[64];
  uint64_t nodes;
  Clock clock;
};

constexpr size_t kChecked = offsetof(Header, digest);

size_t record_bytes(const eg_model_info& model) {
  return sizeof(int64_t) + sizeof(Node) + model.feature_count * (sizeof(float) + 1) +
         (model.state_width + model.window * model.feature_count) * sizeof(float) +
         (model.fault_count ? sizeof(Alarm) : 0);
}

// Calls copy(field, bytes) for each field of a record after the id.
template <typename Copy>
void for_each_field(const eg_stream& stream, int32_t slot, Copy copy) {
  const eg_model_info& model = stream.model->info;
  copy(&stream.table.node(slot), sizeof(Node));
  copy(stream.table.held(slot), model.feature_count * sizeof(float));
  copy(stream.table.missed(slot), model.feature_count);
  copy(stream.table.state(slot), model.state_width * sizeof(float));
  copy(stream.table.window(slot), sizeof(float) * model.window * model.feature_count);
  if (model.fault_count) copy(&stream.table.fault_alarm(slot), sizeof(Alarm));
}

}  // namespace
}  // namespace eg

using namespace eg;

size_t eg_state_bytes(const eg_stream* stream) {
  return sizeof(Header) + stream->table.count() * record_bytes(stream->model->info);
}

eg_status eg_state_save(const eg_stream* stream, void* data, size_t bytes, eg_error* error) {
  if (!stream || !data) return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  const size_t needed = eg_state_bytes(stream);
  if (bytes < needed) return fail(error, EG_OUT_OF_MEMORY, "the state needs %zu bytes", needed);

  auto* const start = static_cast<uint8_t*>(data);
  uint8_t* at = start;
  const auto write = [&at](const void* field, size_t size) {
    memcpy(at, field, size);
    at += size;
  };
  const NodeTable& table = stream->table;
  Header header = {{}, 0, {}, table.count(), stream->clock};
  memcpy(header.magic, kMagic, sizeof kMagic);
  const char* digest = stream->model->info.digest;
  memcpy(header.digest, digest, strnlen(digest, sizeof header.digest));
  write(&header, sizeof header);
  for (int32_t slot = table.stalest(); slot != table.end(); slot = table.fresher(slot)) {
    const int64_t id = table.id(slot);
    write(&id, sizeof id);
    for_each_field(*stream, slot, write);
  }
  header.checksum = checksum(start + kChecked, needed - kChecked);
  memcpy(start, &header, sizeof header);
  return EG_OK;
}

eg_status eg_state_restore(eg_stream* stream, const void* data, size_t bytes, eg_error* error) {
  if (!stream || !data) return fail(error, EG_BAD_ARGUMENT, "a pointer is null");
  const eg_model_info& model = stream->model->info;
  const auto* at = static_cast<const uint8_t*>(data);
  const auto read = [&at](void* field, size_t size) {
    memcpy(field, at, size);
    at += size;
  };
  Header header = {};
  if (bytes >= sizeof header) memcpy(&header, at, sizeof header);
  if (memcmp(header.magic, kMagic, sizeof kMagic) != 0 ||
      header.checksum != checksum(at + kChecked, bytes - kChecked)) {
    return fail(error, EG_BAD_STATE, "the saved state is damaged; start afresh");
  }
  if (strncmp(header.digest, model.digest, sizeof header.digest) != 0 ||
      header.nodes > EG_MAX_NODES || bytes != sizeof header + header.nodes * record_bytes(model)) {
    return fail(error, EG_BAD_STATE, "the state was saved by another model; start afresh");
  }
  if (header.nodes > stream->config.max_nodes) {
    return fail(error, EG_OVER_CAPACITY, "the saved state has %zu nodes; raise max_nodes from %u",
                size_t(header.nodes), stream->config.max_nodes);
  }

  eg_reset(stream);
  stream->clock = header.clock;
  at += sizeof header;
  NodeTable& table = stream->table;
  for (uint64_t i = 0; i < header.nodes; ++i) {
    int64_t id = 0;
    read(&id, sizeof id);
    const int32_t known = table.find(id);
    for_each_field(*stream, known == table.end() ? table.add(id) : known, read);
  }
  return EG_OK;
}
