// Writes JSON. It keeps the library's large header out of the commands' files.

#ifndef RONDO_CLI_JSON_H_
#define RONDO_CLI_JSON_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace rondo::cli {

class Json {
 public:
  static Json Object();
  static Json Array();
  template <class Range>
  static Json ArrayOf(const Range& values) {
    Json array = Array();
    for (const auto& value : values) array.Add(value);
    return array;
  }

  Json(const std::string& text);
  Json(const char* text) : Json(std::string(text)) {}
  Json(bool value);
  Json(float value);  // With the fewest digits that identify it; null if it is not finite.
  Json(double value);
  Json(std::int64_t value);
  template <std::integral Integer>
  Json(Integer value) : Json(static_cast<std::int64_t>(value)) {}

  Json& Set(const std::string& key, const Json& value);
  Json& Add(const Json& value);

  // One line. Bytes that are not UTF-8 become U+FFFD.
  std::string Dump() const;

 private:
  explicit Json(std::shared_ptr<nlohmann::ordered_json> value) : value_(std::move(value)) {}

  std::shared_ptr<nlohmann::ordered_json> value_;
};

}  // namespace rondo::cli

#endif  // RONDO_CLI_JSON_H_
