#include "loaders/csv/cell.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"

namespace rondo {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00a0";
constexpr std::string_view kNarrowNoBreakSpace = "\u202f";
constexpr std::string_view kMinusSign = "\u2212";

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

bool TakeSuffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

std::size_t LeadingDigits(std::string_view text) {
  return std::find_if_not(text.begin(), text.end(), IsDigit) - text.begin();
}

const utf8proc_uint8_t* AsUtf8(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// Removes the separators from well-formed groups of thousands, and leaves anything else as it is.
std::string Ungrouped(std::string_view text, char decimal_mark) {
  std::string plain(text.substr(0, LeadingDigits(text)));
  if (plain.empty() || plain.size() > 3 || plain[0] == '0') return std::string(text);
  text.remove_prefix(plain.size());
  for (std::string_view rest = text;; text = rest) {
    const bool separated = TakePrefix(rest, decimal_mark == '.' ? "," : ".") ||
                           TakePrefix(rest, " ") || TakePrefix(rest, "'") ||
                           TakePrefix(rest, kNoBreakSpace) || TakePrefix(rest, kNarrowNoBreakSpace);
    if (!separated || LeadingDigits(rest) != 3) return plain.append(text);
    plain += rest.substr(0, 3);
    rest.remove_prefix(3);
  }
}

std::string ClassKey(std::string_view name) {
  const std::optional<Number> number = ParseNumber(Trim(name), 0);
  return number ? Format("%.17g", number->value) : FoldName(name);
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (TakePrefix(text, " ") || TakePrefix(text, "\t") || TakePrefix(text, kNoBreakSpace)) {
  }
  while (TakeSuffix(text, " ") || TakeSuffix(text, "\t") || TakeSuffix(text, kNoBreakSpace)) {
  }
  return text;
}

std::string FoldName(std::string_view name) {
  constexpr auto kFolding = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
  // Normalising is quadratic in a run of accents, and no real name is this long.
  constexpr std::size_t kLongestName = 1024;
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = name.empty() || name.size() > kLongestName
                                    ? -1
                                    : utf8proc_map(AsUtf8(name), name.size(), &mapped, kFolding);
  std::string folded(
      Trim(size < 0 ? name : std::string_view(reinterpret_cast<const char*>(mapped), size)));
  std::free(mapped);
  // A cell still has its quotes doubled.
  folded.erase(std::unique(folded.begin(), folded.end(),
                           [](char a, char b) { return a == '"' && b == '"'; }),
               folded.end());
  return folded;
}

std::string Quoted(std::string_view text) {
  constexpr std::size_t kLongest = 48;
  std::string quoted = "'";
  while (!text.empty() && quoted.size() < kLongest) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(AsUtf8(text), text.size(), &code);
    if (size > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC) {
      quoted += text.substr(0, size);
      text.remove_prefix(size);
    } else {
      quoted += Format("\\x%02x", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    }
  }
  return quoted + (text.empty() ? "'" : "...'");
}

std::string QuotedList(const std::vector<std::string>& names) {
  constexpr std::size_t kMost = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kMost); ++i) {
    if (i > 0) list += ", ";
    list += Quoted(names[i]);
  }
  return names.size() > kMost ? list + Format(" and %zu more", names.size() - kMost) : list;
}

std::optional<Number> ParseNumber(std::string_view text, char decimal_mark) {
  const bool negative = TakePrefix(text, "-") || TakePrefix(text, kMinusSign);
  if (!negative) TakePrefix(text, "+");
  if (text.empty() || text[0] == '-') return std::nullopt;

  std::string respelled;
  if (decimal_mark != 0) {
    respelled = Ungrouped(text, decimal_mark);
    text = respelled;
  }
  Number number;
  const std::size_t whole = LeadingDigits(text);
  if (whole < text.size() && (text[whole] == '.' || text[whole] == ',')) {
    number.mark = text[whole];
    if (decimal_mark != 0 && number.mark != decimal_mark) return std::nullopt;
    const std::size_t fraction = LeadingDigits(text.substr(whole + 1));
    number.doubtful = decimal_mark == 0 && whole >= 1 && whole <= 3 && text[0] != '0' &&
                      fraction == 3 && text.size() == whole + 4;
    if (number.mark == ',') {
      if (whole == 0 || fraction == 0) return std::nullopt;
      respelled = std::string(text);
      respelled[whole] = '.';
      text = respelled;
    }
  }
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, number.value);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  if (negative) number.value = -number.value;
  return number;
}

bool IsMissing(std::string_view cell) {
  if (cell.empty()) return true;
  if (IsDigit(cell.back())) return false;
  const std::string name = FoldName(cell);
  return name == "nan" || name == "-nan" || name == "na" || name == "n/a" || name == "null" ||
         name == "none" || name == "#n/a";
}

Result<ClassIndex> ClassIndex::Create(const std::vector<std::string>& names) {
  ClassIndex classes;
  for (const std::string& name : names) {
    const std::string key = ClassKey(name);
    if (key.empty()) return InvalidArgument("`classes` has an empty name");
    if (!classes.index_of_.emplace(key, classes.index_of_.size()).second) {
      return InvalidArgument("`classes` has %s twice (letter case does not count)",
                             Quoted(name).c_str());
    }
    classes.has_numbers_ |= ParseNumber(key, 0).has_value();
  }
  return classes;
}

std::optional<int> ClassIndex::Find(std::string_view label) const {
  if (index_of_.empty()) return std::nullopt;
  const auto found = index_of_.find(ClassKey(label));
  if (found == index_of_.end()) return std::nullopt;
  return found->second;
}

}  // namespace rondo
