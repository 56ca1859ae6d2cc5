#include "loaders/onnx/tensor_data.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "loaders/onnx/refusal.h"

namespace rondo::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX stores little-endian elements");

struct ElementType {
  const char* name;
  std::optional<DType> type;
};

// Indexed by ONNX's number for the type.
constexpr ElementType kElementTypes[] = {
    {"undefined"},
    {"float", DType::kFloat32},
    {"uint8", DType::kUInt8},
    {"int8", DType::kInt8},
    {"uint16"},
    {"int16", DType::kInt16},
    {"int32", DType::kInt32},
    {"int64", DType::kInt64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kFloat16},
    {"double", DType::kFloat64},
    {"uint32"},
    {"uint64"},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBFloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
};

std::uint64_t ParseCount(const KeyValue& entry) {
  std::uint64_t count = 0;
  const char* end = entry.value.data() + entry.value.size();
  const std::from_chars_result parsed = std::from_chars(entry.value.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    Refuse(InvalidFile("its external data has the %s '%s', which is no count of bytes",
                       entry.key.c_str(), entry.value.c_str()));
  }
  return count;
}

// The file that `location` names, with every link and ".." resolved.
fs::path Confine(const std::string& location, const std::string& folder, const std::string& store) {
  if (folder.empty()) {
    Refuse(Unsupported("its data is in the separate file '%s'; load the model by its path",
                       location.c_str()));
  }
  const auto refuse_escape = [&] {
    Refuse(InvalidFile("its data file '%s' lies outside the model's folder", location.c_str()));
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.has_root_path() || *relative.begin() == "..") refuse_escape();

  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  const fs::path path = error ? root : fs::canonical(root / relative, error);
  if (error) {
    Refuse(
        IoError("cannot open its data file '%s': %s", location.c_str(), error.message().c_str()));
  }
  if (std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first != root.end() &&
      path.parent_path() != store) {
    refuse_escape();
  }
  return path;
}

Bytes ReadExternal(const TensorProto& proto, std::size_t size, const std::string& folder,
                   const std::string& store) {
  std::string location;
  std::uint64_t offset = 0;
  for (const KeyValue& entry : proto.external) {
    if (entry.key == "location") location = entry.value;
    if (entry.key == "offset") offset = ParseCount(entry);
    if (entry.key == "length" && ParseCount(entry) != size) {
      Refuse(InvalidFile("its external data has %s bytes, but its shape needs %zu",
                         entry.value.c_str(), size));
    }
  }
  const fs::path path = Confine(location, folder, store);
  std::error_code error;
  const std::uintmax_t available = fs::file_size(path, error);  // Fails unless a regular file.
  if (error) Refuse(IoError("its data file '%s' is no regular file", location.c_str()));
  if (offset > available || size > available - offset) {
    Refuse(InvalidFile("its data file '%s' is truncated: it has %ju bytes, not %zu from %ju on",
                       location.c_str(), available, size, static_cast<std::uintmax_t>(offset)));
  }
  std::vector<std::byte> bytes(size);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(size));
  if (!file) Refuse(IoError("cannot read its data file '%s'", location.c_str()));
  return Bytes::Own(std::move(bytes));
}

// The integer lists hold every type of 16 bits or fewer too, floats by their bits.
Bytes Narrow(const Int64s& values, std::size_t element_size) {
  std::vector<std::byte> bytes(values.size() * element_size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::memcpy(&bytes[i * element_size], &values[i], element_size);
  }
  return Bytes::Own(std::move(bytes));
}

Tensor Decode(const TensorProto& proto, const std::string& folder, const std::string& store) {
  const DType type = DecodeType(proto.element_type);
  const Shape shape = Require(MakeShape(proto.dims));
  const std::size_t size = shape.size() * SizeOf(type);
  Bytes data = proto.raw.Slice(proto.raw.view(), SizeOf(type));
  if (proto.is_external) {
    data = ReadExternal(proto, size, folder, store);
  } else if (!proto.ints.empty() && !IsReal(type)) {
    data = Narrow(proto.ints, SizeOf(type));
  }
  if (data.size() != size) {
    Refuse(InvalidFile("it holds %zu bytes, but %s%s needs %zu", data.size(), NameOf(type),
                       shape.ToString().c_str(), size));
  }
  Tensor tensor = MakeConstant(type, shape, std::move(data));
  if (type == DType::kBool) {
    std::vector<std::uint8_t> flags;
    for (const std::uint8_t value : tensor.values<std::uint8_t>()) flags.push_back(value != 0);
    tensor.data = Bytes::Copy(std::as_bytes(std::span(flags)));
  }
  tensor.name = proto.name;
  return tensor;
}

}  // namespace

DType DecodeType(std::int64_t element_type) {
  if (element_type < 0 || element_type >= std::ssize(kElementTypes)) {
    Refuse(
        Unsupported("element type %jd is not supported", static_cast<std::intmax_t>(element_type)));
  }
  const ElementType& entry = kElementTypes[element_type];
  if (!entry.type) Refuse(Unsupported("the element type %s is not supported", entry.name));
  return *entry.type;
}

int EncodeType(DType type) {
  int number = 0;
  while (kElementTypes[number].type != type) ++number;
  return number;
}

Tensor DecodeExactly(const TensorProto& proto, const std::string& folder,
                     const std::string& store) {
  try {
    return Decode(proto, folder, store);
  } catch (const Refusal& refusal) {
    Refuse(WithContext(refusal.status, "tensor '%s'", proto.name.c_str()));
  }
}

Bytes StoredBytes(const TensorProto& proto, const std::string& folder, const std::string& store) {
  TensorProto like = proto;
  if (proto.element_type == kUInt16Type) like.element_type = EncodeType(DType::kInt16);
  if (proto.element_type == kUInt4Type || proto.element_type == kInt4Type) {
    like.element_type = EncodeType(DType::kUInt8);
    like.dims = {static_cast<std::int64_t>((Require(MakeShape(proto.dims)).size() + 1) / 2)};
  }
  return DecodeExactly(like, folder, store).data;
}

Tensor DecodeTensor(const TensorProto& proto, const std::string& folder) {
  Tensor tensor = DecodeExactly(proto, folder);
  if (tensor.type != DType::kFloat64) return tensor;
  const std::span<const double> wide = tensor.values<double>();
  tensor = MakeConstant(tensor.shape, std::vector<float>(wide.begin(), wide.end()));
  tensor.name = proto.name;
  return tensor;
}

TensorProto EncodeTensor(std::string name, const Tensor& tensor) {
  return {.name = std::move(name),
          .element_type = EncodeType(tensor.type),
          .dims = {tensor.shape.begin(), tensor.shape.end()},
          .raw = tensor.data};
}

}  // namespace rondo::onnx
