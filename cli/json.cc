#include "cli/json.h"

#include <charconv>
#include <nlohmann/json.hpp>

namespace rondo::cli {
namespace {

using Value = nlohmann::ordered_json;

double ShortestDecimal(float value) {
  char text[32];
  double result = value;
  std::from_chars(text, std::to_chars(text, text + sizeof(text), value).ptr, result);
  return result;
}

}  // namespace

Json Json::Object() { return Json(std::make_shared<Value>(Value::object())); }
Json Json::Array() { return Json(std::make_shared<Value>(Value::array())); }

Json::Json(const std::string& text) : value_(std::make_shared<Value>(text)) {}
Json::Json(bool value) : value_(std::make_shared<Value>(value)) {}
Json::Json(float value) : Json(ShortestDecimal(value)) {}
Json::Json(double value) : value_(std::make_shared<Value>(value)) {}
Json::Json(std::int64_t value) : value_(std::make_shared<Value>(value)) {}

Json& Json::Set(const std::string& key, const Json& value) {
  (*value_)[key] = *value.value_;
  return *this;
}

Json& Json::Add(const Json& value) {
  value_->push_back(*value.value_);
  return *this;
}

std::string Json::Dump() const {
  return value_->dump(-1, ' ', false, Value::error_handler_t::replace);
}

}  // namespace rondo::cli
