#include "loaders/npy/array.h"

#include <bit>
#include <cassert>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.h"
#include "base/float16.h"
#include "base/shape_math.h"

namespace rondo {
namespace {

template <class T>
T Load(const Elements& elements, std::size_t index) {
  T value;
  std::memcpy(&value, elements.bytes.data() + (index - elements.first) * sizeof(T), sizeof(T));
  return value;
}

template <class T>
bool Fits(double value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<T>) {
    return !std::isfinite(value) || std::abs(value) <= Limits::max();
  } else {
    // The largest int64 is not a double, but the power of two above it is.
    return value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  }
}

Status DoesNotFit(const Elements& elements, std::size_t index, DType type) {
  return InvalidArgument("the %s value %.15g at %s does not fit %s", NameOf(elements.type),
                         elements[index], PositionOf(elements.shape, index).c_str(), NameOf(type));
}

// Going through double is exact: only int64 has values that it rounds, and only float32 and
// float64, which round them anyway, can hold those.
template <class T>
Status ConvertTo(const Elements& elements, std::span<std::byte> out) {
  for (std::size_t i = 0; i < out.size() / sizeof(T); ++i) {
    const double value = elements[elements.first + i];
    if (!Fits<T>(value)) return DoesNotFit(elements, elements.first + i, DTypeOf<T>());
    const T converted = static_cast<T>(value);
    std::memcpy(out.data() + i * sizeof(T), &converted, sizeof(T));
  }
  return {};
}

Status ConvertToHalves(const Elements& elements, DType type, std::span<std::byte> out) {
  const Elements halves{type, elements.shape, elements.first, out};
  for (std::size_t i = elements.first, end = elements.end(); i < end; ++i) {
    if (!Fits<float>(elements[i])) return DoesNotFit(elements, i, type);
    const std::uint16_t bits =
        RoundToHalf(static_cast<float>(elements[i]), type == DType::kBFloat16);
    std::memcpy(out.data() + (i - elements.first) * sizeof(bits), &bits, sizeof(bits));
    if (std::isinf(halves[i]) && !std::isinf(elements[i])) return DoesNotFit(elements, i, type);
  }
  return {};
}

}  // namespace

double Elements::operator[](std::size_t index) const {
  switch (type) {
    case DType::kFloat32:
      return Load<float>(*this, index);
    case DType::kFloat64:
      return Load<double>(*this, index);
    case DType::kFloat16:
      return WidenFloat16(Load<std::uint16_t>(*this, index));
    case DType::kBFloat16:
      return std::bit_cast<float>(std::uint32_t{Load<std::uint16_t>(*this, index)} << 16);
    case DType::kInt8:
      return Load<std::int8_t>(*this, index);
    case DType::kUInt8:
      return Load<std::uint8_t>(*this, index);
    case DType::kInt16:
      return Load<std::int16_t>(*this, index);
    case DType::kInt32:
      return Load<std::int32_t>(*this, index);
    case DType::kInt64:
      return static_cast<double>(Load<std::int64_t>(*this, index));
    case DType::kBool:
      return Load<std::uint8_t>(*this, index) != 0 ? 1 : 0;
  }
  return 0;
}

std::string DimsToString(std::span<const std::int64_t> dims) {
  std::string text = "[";
  for (const std::int64_t dim : dims) {
    if (text.size() > 1) text += ',';
    text += std::to_string(dim);
  }
  return text + "]";
}

std::string PositionOf(std::span<const std::int64_t> shape, std::size_t index) {
  std::vector<std::int64_t> position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return DimsToString(position);
}

Status ConvertElements(const Elements& elements, DType type, std::span<std::byte> out) {
  assert(elements.first + out.size() / SizeOf(type) == elements.end());
  if (out.empty()) return {};
  // A bool is normalised to 0 or 1 even on the way to another bool.
  if (type == elements.type && type != DType::kBool) {
    std::memcpy(out.data(), elements.bytes.data(), out.size());
    return {};
  }
  switch (type) {
    case DType::kFloat32:
      return ConvertTo<float>(elements, out);
    case DType::kFloat64:
      return ConvertTo<double>(elements, out);
    case DType::kInt8:
      return ConvertTo<std::int8_t>(elements, out);
    case DType::kUInt8:
      return ConvertTo<std::uint8_t>(elements, out);
    case DType::kInt16:
      return ConvertTo<std::int16_t>(elements, out);
    case DType::kInt32:
      return ConvertTo<std::int32_t>(elements, out);
    case DType::kInt64:
      return ConvertTo<std::int64_t>(elements, out);
    case DType::kBool:
      return ConvertTo<bool>(elements, out);
    case DType::kFloat16:
    case DType::kBFloat16:
      break;
  }
  return ConvertToHalves(elements, type, out);
}

}  // namespace rondo
