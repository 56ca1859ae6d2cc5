// Python's values as the SDK's, and back. Options come and reports go as dicts, to which the
// package gives signatures and classes.

#ifndef RONDO_SDK_PYTHON_BINDING_VALUES_H_
#define RONDO_SDK_PYTHON_BINDING_VALUES_H_

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "binding/calls.h"
#include "rondo/buffer.h"
#include "rondo/model.h"

namespace rondo::python {

// The memory of an array or of bytes, which cannot be freed or resized while this lives.
class View {
 public:
  View() = default;
  explicit View(nb::handle object, bool writable = false);
  View(View&& other) noexcept : view_(other.view_) { other.view_.obj = nullptr; }
  ~View() {
    if (view_.obj != nullptr) PyBuffer_Release(&view_);
  }

  // False for anything but contiguous memory.
  bool TryOpen(nb::handle object, bool writable = false);

  std::optional<DType> type() const;
  std::span<const Py_ssize_t> shape() const {
    return {view_.shape, static_cast<std::size_t>(view_.ndim)};
  }
  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }
  // These refuse other types, and memory that is not aligned.
  Buffer buffer() const;
  ConstBuffer const_buffer() const;
  template <class T>
  std::span<T> elements() const {
    const Buffer all = buffer();
    if (all.type != internal::TypeAt(static_cast<T*>(nullptr)))
      Refuse("the array has another type");
    return {static_cast<T*>(all.data), all.size};
  }

 private:
  Py_buffer view_ = {};
};

// What makes NumPy arrays of one type and shape, which are not initialised.
class ArrayMaker {
 public:
  ArrayMaker(DType type, nb::handle shape);
  nb::object operator()() const;

 private:
  nb::object empty_;
  nb::object shape_;
  nb::object type_;
};

nb::object ToPython(const std::string& text);
nb::object ToPython(const Shape& shape);
nb::object ToPython(const TensorInfo& info);
template <class T>
requires std::is_arithmetic_v<T> nb::object ToPython(T number) { return nb::cast(number); }
template <class T>
nb::object ToPython(const std::optional<T>& value) {
  return value ? ToPython(*value) : nb::none();
}
template <class Range, class Convert>
nb::tuple TupleOf(const Range& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return nb::tuple(list);
}
template <class Range>
nb::tuple TupleOf(const Range& items) {
  return TupleOf(items, [](const auto& item) { return ToPython(item); });
}
nb::bytes BytesOf(std::span<const std::byte> bytes);

// Record({{"loss", metrics.loss}, ...})
struct Entry {
  template <class T>
  Entry(const char* key, const T& item) : name(key) {
    if constexpr (std::is_base_of_v<nb::handle, T>) {
      value = nb::borrow(item);
    } else {
      value = ToPython(item);
    }
  }
  const char* name;
  nb::object value;
};
nb::dict Record(std::initializer_list<Entry> entries);

// Each raises an error that names the option.
[[noreturn]] void WrongType(const char* name, nb::handle value, const char* expected);
void Convert(const char* name, nb::handle value, std::string& text);
void Convert(const char* name, nb::handle value, Shape& shape);
void Convert(const char* name, nb::handle value, bool& flag);
template <class T>
requires std::is_arithmetic_v<T>
void Convert(const char* name, nb::handle value, T& number) {
  if (nb::try_cast(value, number)) return;
  WrongType(name, value,
            std::is_floating_point_v<T> ? "a number"
            : std::is_signed_v<T>       ? "an integer of a usual size"
                                        : "an integer of a usual size that is not negative");
}
template <class T>
void Convert(const char* name, nb::handle value, std::optional<T>& result) {
  Convert(name, value, result.emplace());
}
template <class T>
void Convert(const char* name, nb::handle value, std::vector<T>& items) {
  if (nb::isinstance<nb::str>(value) || !nb::isinstance<nb::iterable>(value))
    WrongType(name, value, "a list");
  items.clear();
  for (const nb::handle item : value) Convert(name, item, items.emplace_back());
}
int Choose(const char* name, nb::handle value, std::span<const char* const> choices);

// Options by name. One that is absent or None leaves its field as it is.
class Fields {
 public:
  explicit Fields(nb::dict given) : given_(std::move(given)) {}

  nb::object operator[](const char* name) const { return given_.get(name, nb::none()); }
  template <class T>
  void Read(const char* name, T& field) const {
    if (const nb::object value = (*this)[name]; !value.is_none()) Convert(name, value, field);
  }
  // `choices` are the names of the enumerators from `first` on.
  template <class Enum>
  void Read(const char* name, Enum& field, std::span<const char* const> choices,
            int first = 0) const {
    if (const nb::object value = (*this)[name]; !value.is_none())
      field = static_cast<Enum>(first + Choose(name, value, choices));
  }

 private:
  nb::dict given_;
};

}  // namespace rondo::python

#endif  // RONDO_SDK_PYTHON_BINDING_VALUES_H_
