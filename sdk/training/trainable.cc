#include "sdk/training/trainable.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace rondo {
namespace {

// Whether the text is the pattern, with any run of characters for each *.
bool Matches(std::string_view pattern, std::string_view text) {
  std::size_t p = 0;
  std::size_t star = std::string_view::npos;
  std::size_t resume = 0;
  for (std::size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = ++p;
      resume = t;
    } else if (p < pattern.size() && pattern[p] == text[t]) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

std::string_view LayerOf(std::string_view name) {
  return {name.data(), std::min(name.rfind('/'), name.size())};
}

Status MatchesNothing(const std::vector<Parameter>& parameters, std::string_view pattern) {
  std::string layers;
  std::string_view previous;
  for (const Parameter& parameter : parameters) {
    const std::string_view layer = LayerOf(parameter.name);
    if (layer != previous) layers.append(layers.empty() ? "" : ", ").append(layer);
    previous = layer;
  }
  return InvalidArgument("no parameter matches '%s'; the model's layers are %s",
                         std::string(pattern).c_str(), layers.c_str());
}

}  // namespace

Result<std::vector<Parameter>> SelectTrainable(const std::vector<Parameter>& parameters,
                                               std::string_view selection) {
  std::vector<Parameter> selected;
  if (selection == "none") return selected;
  if (parameters.empty()) return Unsupported("the model has no parameters to train");
  if (selection == "all") return parameters;

  std::vector<bool> chosen(parameters.size());
  if (constexpr std::string_view kLast = "last:"; selection.starts_with(kLast)) {
    int count = 0;
    const char* const end = selection.data() + selection.size();
    if (std::from_chars(selection.data() + kLast.size(), end, count).ptr != end || count < 1) {
      return InvalidArgument("'%s' should be last:N with N of 1 or more",
                             std::string(selection).c_str());
    }
    int last = 0;
    for (const Parameter& parameter : parameters) last = std::max(last, parameter.layer);
    for (std::size_t i = 0; i < parameters.size(); ++i)
      chosen[i] = parameters[i].layer > last - count;
  } else {
    for (std::size_t start = 0; start <= selection.size();) {
      const std::size_t end = std::min(selection.find(',', start), selection.size());
      const std::string_view pattern(selection.data() + start, end - start);
      bool found = false;
      for (std::size_t i = 0; i < parameters.size(); ++i) {
        if (Matches(pattern, parameters[i].name) || Matches(pattern, LayerOf(parameters[i].name)))
          found = chosen[i] = true;
      }
      if (!found) return MatchesNothing(parameters, pattern);
      start = end + 1;
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (chosen[i]) selected.push_back(parameters[i]);
  }
  return selected;
}

}  // namespace rondo
