// Reads the arrays that a section of a model file is made of, and never past its end.
#pragma once

#include <string.h>

#include "model/model.h"

namespace eg {

template <typename T>
struct Array {
  const T* data;
  size_t count;
  const T& operator[](size_t i) const { return data[i]; }
  const T* begin() const { return data; }
  const T* end() const { return data + count; }
};

// The first failure sticks, and every later read is empty.
class Cursor {
 public:
  // `data` is aligned to four bytes and outlives the arrays.
  Cursor(const uint8_t* data, size_t bytes) : at_(data), left_(bytes) {}

  // A 32-bit count, the elements, and padding to four bytes.
  template <typename T>
  Array<T> array() {
    if (!require(left_ >= 4, "a section ends early")) return {};
    uint32_t count = 0;
    memcpy(&count, at_, 4);
    const uint64_t bytes = 4 + (uint64_t(count) * sizeof(T) + 3) / 4 * 4;
    if (!require(bytes <= left_, "an array runs past its section")) return {};
    const T* data = reinterpret_cast<const T*>(at_ + 4);
    at_ += bytes;
    left_ -= bytes;
    return {data, count};
  }

  template <typename T>
  Array<T> array(size_t count) {
    const Array<T> found = array<T>();
    return require(found.count == count, "an array has the wrong length") ? found : Array<T>{};
  }

  Array<float> finite(size_t count) {
    const Array<float> found = array<float>(count);
    for (const float value : found) require(__builtin_isfinite(value), "a number is not finite");
    return found;
  }

  bool require(bool condition, const char* otherwise) {
    if (!condition && !problem_) problem_ = otherwise;
    return !problem_;
  }
  bool ok() const { return !problem_; }
  bool at_end() const { return left_ == 0; }
  size_t bytes_left() const { return left_; }
  const char* problem() const { return problem_; }

 private:
  const uint8_t* at_;
  size_t left_;
  const char* problem_ = nullptr;
};

}  // namespace eg
