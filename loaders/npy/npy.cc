// A .npy file is a magic string, a version, the length of a header, the header, and the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }

#include "loaders/npy/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/shape_math.h"

namespace rondo {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr std::size_t kMaxDims = 64;  // NumPy's own limit.
constexpr std::size_t kMaxHeaderBytes = 1 << 17;

struct ElementType {
  std::string_view code;  // The kind, then the size in bytes.
  DType type;             // What it is read as.

  std::size_t stored_size() const { return code[1] - '0'; }
};

// The first entry for a DType is the one that is written.
constexpr ElementType kElementTypes[] = {
    {"f4", DType::kFloat32}, {"f8", DType::kFloat64}, {"f2", DType::kFloat16},
    {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},   {"u1", DType::kUInt8},   {"u2", DType::kInt32},
    {"u4", DType::kInt64},   {"u8", DType::kInt64},   {"b1", DType::kBool}};

struct Header {
  std::string descr;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

std::string_view AsText(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : text_(text) {}

  Result<Header> Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    if (!Take("{")) return Damaged();
    while (!Take("}")) {
      const std::optional<std::string_view> key = TakeString();
      if (!key || !Take(":")) return Damaged();
      if (key == "descr" && Take("[")) {
        return Unsupported("the array has named fields; save a plain array of numbers");
      }
      const bool parsed = (key == "descr" && (descr = TakeString())) ||
                          (key == "fortran_order" && (fortran_order = TakeBool())) ||
                          (key == "shape" && (shape = TakeDims()));
      if (!parsed || !(Take(",") || text_.starts_with('}'))) return Damaged();
    }
    if (!descr || !fortran_order || !shape) return Damaged();
    return Header{std::string(*descr), *fortran_order, *std::move(shape)};
  }

 private:
  static Status Damaged() {
    return InvalidFile("the .npy header is damaged: expected 'descr', 'fortran_order' and 'shape'");
  }

  void SkipSpace() {
    text_.remove_prefix(std::min(text_.find_first_not_of(" \t\r\n"), text_.size()));
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> TakeString() {
    const std::size_t end = Take("'")    ? text_.find('\'')
                            : Take("\"") ? text_.find('"')
                                         : std::string_view::npos;
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view value = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return value;
  }

  std::optional<bool> TakeBool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<std::int64_t>> TakeDims() {
    if (!Take("(")) return std::nullopt;
    std::vector<std::int64_t> dims;
    while (!Take(")")) {
      std::int64_t dim = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), dim);
      if (error != std::errc() || dim < 0 || dims.size() == kMaxDims) return std::nullopt;
      dims.push_back(dim);
      text_.remove_prefix(end - text_.data());
      Take("L");  // Python 2 marks long integers.
      if (!Take(",") && !text_.starts_with(')')) return std::nullopt;
    }
    return dims;
  }

  std::string_view text_;
};

// Removes everything before the elements from `file`, and returns the header's text.
Result<std::string_view> TakeHeader(std::span<const std::byte>& file) {
  if (AsText(file).starts_with(kZipMagic)) {
    return Unsupported(
        "this is a zip archive, such as .npz or .xlsx; save each array with numpy.save, or the "
        "sheet as CSV");
  }
  if (!AsText(file).starts_with(kMagic)) return InvalidFile("this is not a .npy file");
  const std::size_t length_at = kMagic.size() + 2;
  if (file.size() >= length_at + sizeof(std::uint32_t)) {
    const int version = std::to_integer<int>(file[kMagic.size()]);
    if (version < 1 || version > 3) {
      return Unsupported("the .npy version is %d; versions 1 to 3 are known", version);
    }
    const std::size_t length_size = version == 1 ? 2 : 4;
    std::uint32_t length = 0;
    std::memcpy(&length, file.data() + length_at, length_size);
    const std::span<const std::byte> rest = file.subspan(length_at + length_size);
    if (length <= rest.size()) {
      file = rest.subspan(length);
      return AsText(rest.first(length));
    }
  }
  return InvalidFile("the file is truncated inside its .npy header");
}

Result<ElementType> FindElementType(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const ElementType& element : kElementTypes) {
    if (element.code == code) return element;
  }
  const char* found = code.starts_with('O')           ? "pickled Python objects"
                      : code.find_first_of("US") == 0 ? "text"
                      : code.starts_with('c')         ? "complex numbers"
                                                      : "an unusual type";
  return Unsupported("the array holds %s ('%s'); save it as floats, integers or bools", found,
                     std::string(descr.substr(0, 16)).c_str());
}

// Copies the elements into C order and little-endian, padding with zeros any that widen.
Result<Array> Rearrange(ByteSource& file, std::size_t offset, const Header& header,
                        ElementType element) {
  const std::size_t stored_size = element.stored_size();
  const std::size_t size = SizeOf(element.type);
  const std::size_t count = (file.size() - offset) / stored_size;
  const bool big_endian = header.descr.starts_with('>');
  std::vector<std::byte> bytes(count * size);
  for (std::size_t from = 0; from < count; ++from) {
    std::size_t to = from;
    if (header.fortran_order) {
      to = 0;
      std::size_t rest = from;
      for (const std::int64_t dim : header.shape) {
        to = to * dim + rest % dim;
        rest /= dim;
      }
    }
    RONDO_ASSIGN(const std::span<const std::byte> stored,
                 file.Read(offset + from * stored_size, stored_size));
    std::byte* out = bytes.data() + to * size;
    std::memcpy(out, stored.data(), stored_size);
    if (big_endian) std::reverse(out, out + stored_size);
  }
  return Array{element.type, header.shape, Bytes::Own(std::move(bytes))};
}

// Of uint64 values that were taken for int64.
Status CheckNotNegative(const Elements& elements) {
  for (std::size_t i = elements.first, end = elements.end(); i < end; ++i) {
    if (elements[i] >= 0) continue;
    return Unsupported("the uint64 value at %s does not fit int64",
                       PositionOf(elements.shape, i).c_str());
  }
  return {};
}

}  // namespace

bool IsNpy(std::span<const std::byte> file) {
  return AsText(file).starts_with(kMagic) || AsText(file).starts_with(kZipMagic);
}

Result<StoredArray> OpenNpy(const std::shared_ptr<ByteSource>& file) {
  RONDO_ASSIGN(const std::span<const std::byte> start,
               file->Read(0, std::min(file->size(), kMaxHeaderBytes)));
  std::span<const std::byte> rest = start;
  RONDO_ASSIGN(const std::string_view text, TakeHeader(rest));
  const std::size_t offset = start.size() - rest.size();
  const std::size_t stored = file->size() - offset;
  RONDO_ASSIGN(const Header header, HeaderParser(text).Parse());
  RONDO_ASSIGN(const ElementType element, FindElementType(header.descr));

  // Zeros are left out of `extent`, so that no part of an accepted shape has a product that
  // overflows.
  std::size_t extent = element.stored_size();
  bool empty = false;
  for (const std::int64_t dim : header.shape) {
    extent = SaturatingMultiply(extent, std::clamp<std::uint64_t>(dim, 1, SIZE_MAX));
    empty |= dim == 0;
  }
  const std::string dims = DimsToString(header.shape);
  if (extent > PTRDIFF_MAX) return InvalidFile("the shape %s is impossibly large", dims.c_str());
  const std::size_t needed = empty ? 0 : extent;
  if (needed != stored) {
    return InvalidFile(
        "the file %s: the shape %s needs %s bytes, and there are %s",
        needed > stored ? "is truncated" : "holds more than one array, or is damaged", dims.c_str(),
        std::to_string(needed).c_str(), std::to_string(stored).c_str());
  }

  StoredArray array(element.type, header.shape, file, offset);
  if (header.fortran_order || header.descr.starts_with('>') ||
      element.stored_size() != SizeOf(element.type)) {
    RONDO_ASSIGN(const Array rearranged, Rearrange(*file, offset, header, element));
    array = StoredArray(rearranged);
  }
  if (element.code == "u8") RONDO_TRY(array.ForEachPart(CheckNotNegative));
  return array;
}

Result<Array> ReadNpy(const Bytes& file) {
  RONDO_ASSIGN(const StoredArray array, OpenNpy(std::make_shared<MemorySource>(file)));
  RONDO_ASSIGN(const Elements all, array.Read(0, array.size()));
  const Bytes bytes(all.bytes, std::make_shared<StoredArray>(array));
  return Array{array.type(), array.shape(), bytes.Slice(all.bytes, SizeOf(array.type()))};
}

std::vector<std::byte> NpyHeader(DType type, std::span<const std::int64_t> shape) {
  const auto* element = std::find_if(std::begin(kElementTypes), std::end(kElementTypes),
                                     [&](const ElementType& entry) { return entry.type == type; });
  std::string text = SizeOf(type) == 1 ? "{'descr': '|" : "{'descr': '<";
  text += element == std::end(kElementTypes) ? "V2" : element->code;
  text += "', 'fortran_order': False, 'shape': (";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(shape[axis]);
  }
  text += shape.size() == 1 ? ",), }" : "), }";

  // Spaces and a newline pad the header so that the elements start at a multiple of 64 bytes.
  const std::size_t prefix = kMagic.size() + 4;
  text.resize(RoundUp(prefix + text.size() + 1, 64) - prefix, ' ');
  text.back() = '\n';
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  header += text;
  const std::span<const std::byte> bytes = std::as_bytes(std::span(header));
  return {bytes.begin(), bytes.end()};
}

}  // namespace rondo
