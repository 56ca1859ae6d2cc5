// Checking what C callers pass, and turning it into the C++ SDK's types and back.

#ifndef RONDO_SDK_C_BOUNDARY_H_
#define RONDO_SDK_C_BOUNDARY_H_

#include <span>
#include <vector>

#include "base/error.h"
#include "base/heap_guard.h"
#include "rondo/buffer.h"
#include "rondo/model.h"
#include "rondo/rondo.h"

struct rondo_model {
  rondo::Model model;
};

// Returns an error that names the argument, if it is null.
#define RONDO_REQUIRE(pointer) \
  if ((pointer) == nullptr) return ::rondo::c::Null(#pointer)
// The same for an array, which may be null if it is empty, and must be aligned.
#define RONDO_REQUIRE_ARRAY(pointer, count) \
  RONDO_TRY(::rondo::c::CheckArray(#pointer, pointer, count))

namespace rondo::c {

[[gnu::cold]] Status Null(const char* name);
[[gnu::cold]] Status Unknown(const char* what, int value);
[[gnu::cold]] rondo_status Report(const Status& failure, rondo_error* error);

// Runs the body of a C function, which returns a Status.
template <class Body>
rondo_status Call(rondo_error* error, Body body) {
  const Status status = body();
  return status.ok() ? RONDO_OK : Report(status, error);
}

// The same for a function that makes a handle, whose body returns a Result of what it holds.
template <class Handle, class Body>
rondo_status Make(Handle** handle, rondo_error* error, Body body) {
  if (handle == nullptr) return Report(Null("the place for the new handle"), error);
  *handle = nullptr;
  auto result = body();
  if (!result.ok()) return Report(result.status(), error);
  return Call(error, [&] {
    return HeapGuard().Run([&] {
      *handle = new Handle{*std::move(result)};
      return Status();
    });
  });
}

// What the caller's function returned.
Status FromCallback(const char* name, rondo_status status);

Status CheckArray(const char* name, const void* data, std::size_t count, std::size_t element_bytes,
                  std::size_t alignment);
inline Status CheckArray(const char* name, const void* data, std::size_t count) {
  return CheckArray(name, data, count, 1, 1);
}
template <class T>
requires(!std::is_void_v<T>) Status CheckArray(const char* name, const T* data, std::size_t count) {
  return CheckArray(name, data, count, sizeof(T), alignof(T));
}

// Copies a struct that starts with its struct_size. Null gives zeros, and so do the fields that a
// caller built for an earlier release lacks. One built for a later release passes a larger struct,
// which is fine as long as it leaves the new fields at zero. When a struct grows, its new fields
// must start at its old sizeof, and not in its padding.
Status CopyGrowing(const char* name, const void* given, void* copy, std::size_t bytes);
template <class T>
Result<T> ReadGrowing(const char* name, const T* given) {
  T copy;
  RONDO_TRY(CopyGrowing(name, given, &copy, sizeof(T)));
  return copy;
}

// For the enumerations that have the same values in both languages, from 0 to `last`.
template <class Enum>
Status ReadEnum(const char* what, int given, Enum last, Enum& value) {
  if (given < 0 || given > static_cast<int>(last)) return Unknown(what, given);
  value = static_cast<Enum>(given);
  return {};
}

// The SDK checks the data and the size against the tensor.
template <class CBuffer, class Void>
Status ReadBuffer(const CBuffer& given, BasicBuffer<Void>& buffer) {
  buffer.data = given.data;
  buffer.size = given.size;
  return ReadEnum("element type", given.type, DType::kBool, buffer.type);
}

// `buffers` has the length that is expected of `given`. `role` is "input" or the like.
template <class CBuffer, class Void>
Status ReadBuffers(const char* role, const CBuffer* given, std::size_t count,
                   std::span<BasicBuffer<Void>> buffers) {
  if (count != buffers.size() || (given == nullptr && count > 0)) {
    return InvalidArgument("got %lu %s buffers, expected %d",
                           given == nullptr ? 0UL : static_cast<unsigned long>(count), role,
                           static_cast<int>(buffers.size()));
  }
  for (std::size_t i = 0; i < count; ++i) RONDO_TRY(ReadBuffer(given[i], buffers[i]));
  return {};
}

Status ReadShapes(const rondo_shape* shapes, std::size_t count, std::vector<Shape>& result);
Status ReadArena(void* arena, std::size_t bytes, std::span<std::byte>& result);
Result<LoadOptions> ReadLoadOptions(const rondo_load_options* options);

Status DescribeTensor(std::span<const TensorInfo> tensors, std::size_t index,
                      rondo_tensor_info* info);

}  // namespace rondo::c

#endif  // RONDO_SDK_C_BOUNDARY_H_
