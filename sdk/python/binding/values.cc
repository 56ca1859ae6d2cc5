#include "binding/values.h"

#include <algorithm>
#include <cstdint>

namespace rondo::python {

View::View(nb::handle object, bool writable) {
  if (!TryOpen(object, writable)) WrongType("data", object.type(), "contiguous memory");
}

bool View::TryOpen(nb::handle object, bool writable) {
  const int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (writable ? PyBUF_WRITABLE : 0);
  if (PyObject_GetBuffer(object.ptr(), &view_, flags) == 0) return true;
  view_.obj = nullptr;
  PyErr_Clear();
  return false;
}

// By the codes of Python's struct module. One with a prefix has another byte order or alignment.
std::optional<DType> View::type() const {
  if (view_.format == nullptr || view_.format[0] == 0 || view_.format[1] != 0) return std::nullopt;
  switch (view_.format[0]) {
    case 'f':
      return DType::kFloat32;
    case 'd':
      return DType::kFloat64;
    case 'e':
      return DType::kFloat16;
    case 'b':
      return DType::kInt8;
    case 'B':
      return DType::kUInt8;
    case 'h':
      return DType::kInt16;
    case 'i':
    case 'l':
    case 'q':
      return view_.itemsize == 4 ? DType::kInt32 : DType::kInt64;
    case '?':
      return DType::kBool;
    default:
      return std::nullopt;
  }
}

Buffer View::buffer() const {
  const std::optional<DType> known = type();
  if (!known || reinterpret_cast<std::uintptr_t>(view_.buf) % view_.itemsize != 0)
    Refuse("the array is not aligned, or has a type that Rondo lacks");
  return {*known, view_.buf, static_cast<std::size_t>(view_.len / view_.itemsize)};
}

ConstBuffer View::const_buffer() const {
  const Buffer all = buffer();
  return {all.type, all.data, all.size};
}

ArrayMaker::ArrayMaker(DType type, nb::handle shape) : shape_(nb::borrow(shape)) {
  if (type == DType::kBFloat16) Raise({StatusCode::kUnsupported, "NumPy has no bfloat16"});
  const nb::module_ numpy = nb::module_::import_("numpy");
  empty_ = numpy.attr("empty");
  type_ = numpy.attr("dtype")(NameOf(type));
}

nb::object ArrayMaker::operator()() const { return empty_(shape_, type_); }

// Bytes that are not UTF-8 survive the way there and back, as in a path.
nb::object ToPython(const std::string& text) {
  PyObject* const result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object ToPython(const Shape& shape) { return TupleOf(shape); }

nb::object ToPython(const TensorInfo& info) {
  std::vector<int> dynamic;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    if (((info.dynamic_axes >> axis) & 1) != 0) dynamic.push_back(axis);
  }
  return Record({{"name", info.name},
                 {"dtype", std::string(NameOf(info.type))},
                 {"shape", info.shape},
                 {"dynamic_axes", TupleOf(dynamic)},
                 {"scale", info.scale},
                 {"zero_point", info.zero_point}});
}

nb::bytes BytesOf(std::span<const std::byte> bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

nb::dict Record(std::initializer_list<Entry> entries) {
  nb::dict record;
  for (const Entry& entry : entries) record[entry.name] = entry.value;
  return record;
}

void WrongType(const char* name, nb::handle value, const char* expected) {
  PyErr_Format(PyExc_TypeError, "`%s` has %.80R, expected %s", name, value.ptr(), expected);
  throw nb::python_error();
}

void Convert(const char* name, nb::handle value, std::string& text) {
  if (!nb::isinstance<nb::str>(value)) WrongType(name, value, "a string");
  const nb::bytes bytes(value.attr("encode")("utf-8", "surrogateescape"));
  text.assign(bytes.c_str(), bytes.size());
  // The system would cut a path short there, and so open another file.
  if (text.find('\0') != std::string::npos)
    Refuse(std::string("`") + name + "` has a null character");
}

void Convert(const char* name, nb::handle value, Shape& shape) {
  std::vector<int> dims;
  Convert(name, value, dims);
  if (dims.size() > Shape::kMaxRank ||
      std::any_of(dims.begin(), dims.end(), [](int dim) { return dim < 0; })) {
    Refuse(std::string("`") + name + "` has " + nb::repr(value).c_str() + ", expected up to " +
           std::to_string(Shape::kMaxRank) + " sizes that are not negative");
  }
  shape = {};
  for (const int dim : dims) shape.push_back(dim);
}

// Every string but the empty one is true, "false" too.
void Convert(const char* name, nb::handle value, bool& flag) {
  if (!PyNumber_Check(value.ptr())) WrongType(name, value, "True or False");
  flag = static_cast<bool>(nb::bool_(value));
}

int Choose(const char* name, nb::handle value, std::span<const char* const> choices) {
  std::string text;
  Convert(name, value, text);
  std::string all;
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (text == choices[i]) return i;
    all += i == 0 ? "" : i + 1 < std::ssize(choices) ? ", " : " or ";
    all += choices[i];
  }
  Refuse(std::string("`") + name + "` is '" + text + "', expected " + all);
}

}  // namespace rondo::python
