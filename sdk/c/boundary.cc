#include "sdk/c/boundary.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace rondo::c {
namespace {

// No struct will ever be larger, so a larger size is one that was never set.
constexpr std::size_t kMaxStructBytes = 4096;

static_assert(RONDO_MAX_RANK == Shape::kMaxRank);
static_assert(RONDO_BOOL == static_cast<int>(DType::kBool));
static_assert(RONDO_NOT_FINITE == static_cast<int>(StatusCode::kNotFinite));

}  // namespace

Status Null(const char* name) { return InvalidArgument("%s is NULL", name); }

Status Unknown(const char* what, int value) {
  return InvalidArgument("the %s %d is unknown", what, value);
}

rondo_status Report(const Status& failure, rondo_error* error) {
  const auto status = static_cast<rondo_status>(failure.code());
  if (error == nullptr) return status;
  error->status = status;
  // A message ends with its cause, so one that is too long loses its middle.
  constexpr std::string_view kGap = " ... ";
  constexpr std::size_t kRoom = sizeof(error->message) - 1;
  std::string_view message = failure.message();
  char* next = error->message;
  if (message.size() > kRoom) {
    next = std::copy_n(message.data(), kRoom / 4, next);
    next = std::copy(kGap.begin(), kGap.end(), next);
    message.remove_prefix(message.size() - (kRoom - kRoom / 4 - kGap.size()));
  }
  *std::copy(message.begin(), message.end(), next) = '\0';
  return status;
}

Status FromCallback(const char* name, rondo_status status) {
  if (status == RONDO_OK) return {};
  const bool known = status > RONDO_OK && status <= RONDO_NOT_FINITE;
  return {known ? static_cast<StatusCode>(status) : StatusCode::kIoError,
          Format("the %s function returned %d", name, status)};
}

Status CheckArray(const char* name, const void* data, std::size_t count, std::size_t element_bytes,
                  std::size_t alignment) {
  if (count == 0) return {};
  if (data == nullptr) return Null(name);
  if (count > PTRDIFF_MAX / element_bytes)
    return InvalidArgument("%s cannot have %lu elements", name, static_cast<unsigned long>(count));
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0)
    return InvalidArgument("%s is not aligned for its type", name);
  return {};
}

Status CopyGrowing(const char* name, const void* given, void* copy, std::size_t bytes) {
  std::memset(copy, 0, bytes);
  if (given == nullptr) return {};
  const std::size_t size = *static_cast<const std::size_t*>(given);
  if (size <= sizeof size || size % alignof(std::size_t) != 0 || size > kMaxStructBytes) {
    return InvalidArgument("the struct_size of %s is %lu; set it to sizeof the struct", name,
                           static_cast<unsigned long>(size));
  }
  const auto* const first = static_cast<const char*>(given);
  const std::size_t known = std::min(size, bytes);
  if (std::any_of(first + known, first + size, [](char byte) { return byte != 0; }))
    return Unsupported("%s sets a field that Rondo %s does not have", name, rondo_version());
  std::memcpy(copy, given, known);
  return {};
}

Status ReadShapes(const rondo_shape* shapes, std::size_t count, std::vector<Shape>& result) {
  RONDO_REQUIRE_ARRAY(shapes, count);
  for (const rondo_shape& given : std::span(shapes, count)) {
    if (given.rank < 0 || given.rank > RONDO_MAX_RANK)
      return InvalidArgument("a shape has rank %d, expected 0 to %d", given.rank, RONDO_MAX_RANK);
    Shape& shape = result.emplace_back();
    for (const int dim : std::span(given.dims, given.rank)) {
      if (dim < 0) return InvalidArgument("a shape has a dimension of %d", dim);
      shape.push_back(dim);
    }
  }
  return {};
}

Status ReadArena(void* arena, std::size_t bytes, std::span<std::byte>& result) {
  RONDO_REQUIRE_ARRAY(arena, bytes);
  if (arena != nullptr && bytes == 0)
    return InvalidArgument("there is an arena, but no arena_bytes");
  result = {static_cast<std::byte*>(arena), bytes};
  return {};
}

Result<LoadOptions> ReadLoadOptions(const rondo_load_options* options) {
  RONDO_ASSIGN(const rondo_load_options given, ReadGrowing("rondo_load_options", options));
  LoadOptions result{.fuse = !given.skip_fusion};
  if (given.signature != nullptr) result.signature = given.signature;
  RONDO_TRY(ReadShapes(given.input_shapes, given.input_count, result.input_shapes));
  return result;
}

Status DescribeTensor(std::span<const TensorInfo> tensors, std::size_t index,
                      rondo_tensor_info* info) {
  RONDO_REQUIRE(info);
  if (index >= tensors.size()) {
    return InvalidArgument("there is no tensor %lu in this role, which has %d",
                           static_cast<unsigned long>(index), static_cast<int>(tensors.size()));
  }
  const TensorInfo& tensor = tensors[index];
  *info = {.name = tensor.name.c_str(),
           .type = static_cast<rondo_dtype>(tensor.type),
           .shape = {.rank = tensor.shape.rank()},
           .size = tensor.shape.size(),
           .dynamic_axes = tensor.dynamic_axes,
           .scale = tensor.scale,
           .zero_point = tensor.zero_point};
  std::copy(tensor.shape.begin(), tensor.shape.end(), info->shape.dims);
  return {};
}

}  // namespace rondo::c

const char* rondo_version() { return RONDO_VERSION; }
