// The fields of a plain struct, as text, worked out while compiling Rondo. With it a value can be
// written as a C++ initialiser, whose layout the cross-compiler then settles.
//
//   b  bool        c s i l  signed integers of 1, 2, 4, 8 bytes     f d  float, double
//   e E  enums of 1 and 4 bytes      C S I L  unsigned ones         _    an empty base class
//   1 2 4 8  start a struct or an array of that alignment, and } ends it
//
// So struct { int size; DType type; } is "4ie}".

#ifndef RONDO_ENGINE_LAYOUT_H_
#define RONDO_ENGINE_LAYOUT_H_

#include <array>
#include <bit>
#include <cstddef>
#include <type_traits>

namespace rondo {

class LayoutBuilder {
 public:
  // With null, it only measures.
  explicit constexpr LayoutBuilder(char* text) : text_(text) {}

  template <class T>
  constexpr void Add() {
    offset_ = (offset_ + alignof(T) - 1) / alignof(T) * alignof(T);
    const std::size_t end = offset_ + sizeof(T);
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      Put(CodeOf<T>());
    } else if constexpr (std::is_class_v<T> && std::is_aggregate_v<T> && alignof(T) <= 8) {
      Put('0' + alignof(T));
      AddFields(static_cast<T*>(nullptr));
      Put('}');
      // Anything else means a field that was missed, or one with an alignment of its own.
      plain_ = plain_ && (std::is_empty_v<T> || (offset_ <= end && end - offset_ < alignof(T)));
    } else {
      plain_ = false;
    }
    offset_ = end;
  }

  // Whether there were only numbers, enums, std::arrays and aggregates of such.
  constexpr bool plain() const { return plain_; }
  constexpr std::size_t length() const { return length_; }

 private:
  // Initialises any field of Parent, and notes its type.
  template <class Parent>
  struct Probe {
    template <class T>
    constexpr operator T() const {
      if constexpr (std::is_base_of_v<T, Parent>) {
        builder->plain_ = builder->plain_ && std::is_empty_v<T>;
        builder->Put('_');
      } else {
        builder->template Add<T>();
      }
      return T{};
    }

    LayoutBuilder* builder;
  };

  template <class T>
  static constexpr char CodeOf() {
    if constexpr (std::is_enum_v<T>) {
      static_assert(sizeof(T) == 1 || sizeof(T) == 4);
      return sizeof(T) == 1 ? 'e' : 'E';
    }
    if (std::is_same_v<T, bool>) return 'b';
    if (std::is_floating_point_v<T>) return sizeof(T) == sizeof(float) ? 'f' : 'd';
    return (std::is_signed_v<T> ? "csil" : "CSIL")[std::countr_zero(sizeof(T))];
  }

  // An aggregate has as many fields as it takes initialisers.
  template <class T, class... Probes>
  constexpr void AddFields(T* type, Probes... probes) {
    if constexpr (std::is_empty_v<T>) {
      return;
    } else if constexpr (requires { T{probes..., Probe<T>{}}; }) {
      AddFields(type, probes..., Probe<T>{this});
    } else {
      static_cast<void>(T{probes...});
    }
  }
  template <class T, std::size_t kSize>
  constexpr void AddFields(std::array<T, kSize>* /*type*/) {
    Put('0' + alignof(T));
    for (std::size_t i = 0; i < kSize; ++i) Add<T>();
    Put('}');
  }

  constexpr void Put(char code) {
    if (text_ != nullptr) text_[length_] = code;
    ++length_;
  }

  char* text_;
  std::size_t length_ = 0;
  std::size_t offset_ = 0;
  bool plain_ = true;
};

// Ends in a zero. It is empty for a type that is not plain, such as one with a pointer.
template <class T>
[[gnu::visibility("hidden")]] inline constexpr auto kLayoutOf = [] {
  constexpr LayoutBuilder kMeasured = [] {
    LayoutBuilder builder(nullptr);
    if constexpr (std::is_trivially_copyable_v<T>) builder.Add<T>();
    return builder;
  }();
  std::array<char, kMeasured.length() + 1> text = {};
  if constexpr (kMeasured.plain() && kMeasured.length() > 0) LayoutBuilder(text.data()).Add<T>();
  return text;
}();

}  // namespace rondo

#endif  // RONDO_ENGINE_LAYOUT_H_
