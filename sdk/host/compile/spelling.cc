#include "sdk/host/compile/spelling.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/shape_math.h"

namespace rondo::emit {
namespace {

template <class Real>
std::string SpellReal(Real value) {
  if (std::isnan(value)) return "kNaN";
  if (std::isinf(value)) return value < 0 ? "-kInfinity" : "kInfinity";
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return std::is_same_v<Real, float> ? text + "F" : text;
}

class Speller {
 public:
  // Without data, it only measures.
  explicit Speller(const std::byte* data) : data_(data) {}

  std::string Spell(std::string_view layout) {
    std::string text;
    std::vector<std::size_t> alignments;
    std::vector<std::size_t> starts;
    for (const char code : layout) {
      if (code == '}') {
        // An empty struct has a byte too.
        offset_ = RoundUp(std::max(offset_, starts.back() + 1), alignments.back());
        alignments.pop_back();
        starts.pop_back();
        text += code;
        continue;
      }
      if (!text.empty() && text.back() != '{') text += ", ";
      if (code >= '1' && code <= '8') {
        alignments.push_back(code - '0');
        starts.push_back(offset_ = RoundUp(offset_, alignments.back()));
        text += '{';
      } else {
        text += Scalar(code);
      }
    }
    return text;
  }

  std::size_t offset() const { return offset_; }

 private:
  template <class T>
  T Take() {
    T value = 0;
    offset_ = RoundUp(offset_, sizeof(T));
    if (data_ != nullptr) std::memcpy(&value, data_ + offset_, sizeof(T));
    offset_ += sizeof(T);
    return value;
  }

  std::string Scalar(char code) {
    switch (code) {
      case '_':
        return "{}";
      case 'b':
        return Take<std::uint8_t>() != 0 ? "true" : "false";
      case 'e':
        return Format("Enum{%d}", Take<std::uint8_t>());
      case 'E':
        return Format("Enum{%d}", Take<std::int32_t>());
      case 'f':
        return SpellReal(Take<float>());
      case 'd':
        return SpellReal(Take<double>());
      case 'c':
        return std::to_string(Take<std::int8_t>());
      case 's':
        return std::to_string(Take<std::int16_t>());
      case 'i':
        return std::to_string(Take<std::int32_t>());
      case 'l': {
        const auto value = Take<std::int64_t>();
        return value == INT64_MIN ? "INT64_MIN" : std::to_string(value);
      }
      case 'C':
        return std::to_string(Take<std::uint8_t>());
      case 'S':
        return std::to_string(Take<std::uint16_t>());
      case 'I':
        return std::to_string(Take<std::uint32_t>());
      default:
        return std::to_string(Take<std::uint64_t>()) + "U";
    }
  }

  const std::byte* data_;
  std::size_t offset_ = 0;
};

// In the order of DType.
constexpr std::pair<const char*, const char*> kElementSpellings[] = {
    {"f", "float"},   {"d", "double"},  {"S", "uint16_t"}, {"S", "uint16_t"}, {"c", "int8_t"},
    {"C", "uint8_t"}, {"s", "int16_t"}, {"i", "int32_t"},  {"l", "int64_t"},  {"C", "uint8_t"}};

}  // namespace

// GCC says "... [with auto kNamed = {anonymous}::f]", and Clang "... [kNamed = &(anonymous
// namespace)::f]".
std::string NameIn(std::string_view signature) {
  constexpr std::string_view kBefore = "Named = ";
  signature.remove_prefix(signature.find(kBefore) + kBefore.size());
  std::string name(signature.substr(0, std::min(signature.find(';'), signature.rfind(']'))));
  for (const std::string_view noise :
       {"{anonymous}::", "(anonymous namespace)::", "rondo::", "&"}) {
    for (std::size_t at = 0; (at = name.find(noise, at)) != std::string::npos;)
      name.erase(at, noise.size());
  }
  return name;
}

std::string SpellValue(std::string_view layout, const std::byte* data) {
  return Speller(data).Spell(layout);
}

std::size_t SizeOfLayout(std::string_view layout) {
  Speller speller(nullptr);
  speller.Spell(layout);
  return speller.offset();
}

std::string SpellArray(std::string_view layout, std::span<const std::byte> data) {
  constexpr std::size_t kWidth = 100;
  Speller speller(data.data());
  std::string text;
  for (std::size_t column = kWidth; speller.offset() < data.size();) {
    const std::string value = " " + speller.Spell(layout) + ",";
    if (column + value.size() > kWidth) {
      text += "\n   ";
      column = 3;
    }
    text += value;
    column += value.size();
  }
  return "{" + text + "\n}";
}

const char* LayoutOf(DType type) { return kElementSpellings[static_cast<int>(type)].first; }
const char* CTypeOf(DType type) { return kElementSpellings[static_cast<int>(type)].second; }

std::string Quoted(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  std::string quoted = "\"";
  for (const unsigned char byte : text.substr(0, kLongest)) {
    // A star or a question mark could be part of a comment's end or of a trigraph.
    const bool plain = byte >= ' ' && byte <= '~' && std::strchr("\"\\*?", byte) == nullptr;
    quoted += plain ? std::string(1, static_cast<char>(byte)) : Format("\\x%02x", byte);
  }
  return quoted + (text.size() > kLongest ? "...\"" : "\"");
}

std::string Joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator) += part;
  return text;
}

std::string Named(std::string_view pattern, const std::string& name) {
  std::string upper = name;
  for (char& letter : upper) letter = static_cast<char>(std::toupper(letter));
  std::string text;
  bool quoted = false;  // Then it is the user's.
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view word = pattern.substr(i, 4);
    const bool starts = i == 0 || (std::isalnum(pattern[i - 1]) == 0 && pattern[i - 1] != '_');
    quoted = pattern[i] != '\n' && quoted != (pattern[i] == '"');
    if (starts && !quoted && (word == "net_" || word == "NET_")) {
      text += word == "net_" ? name : upper;
      i += 2;
    } else {
      text += pattern[i];
    }
  }
  return text;
}

}  // namespace rondo::emit
