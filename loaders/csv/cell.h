// What the text of one cell means: a number, a name or a class.

#ifndef RONDO_LOADERS_CSV_CELL_H_
#define RONDO_LOADERS_CSV_CELL_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rondo/status.h"

namespace rondo {

// Without the spaces at either end, no-break ones included.
std::string_view Trim(std::string_view text);

// Equal for names that differ only in letter case, Unicode form or surrounding space.
std::string FoldName(std::string_view name);

// In quotes and safe for a terminal: shortened, with control and invalid bytes escaped.
std::string Quoted(std::string_view text);
// The first few names, each Quoted.
std::string QuotedList(const std::vector<std::string>& names);

struct Number {
  double value = 0;
  char mark = 0;          // The decimal mark it was written with, if any.
  bool doubtful = false;  // Like 1,234 or 1.234, where the mark might set off thousands.
};

// With a `decimal_mark` of 0, either mark is taken as the decimal one. Otherwise the other mark,
// spaces and apostrophes may set off thousands. NaN and infinity count as numbers.
std::optional<Number> ParseNumber(std::string_view text, char decimal_mark);

// Whether the cell is empty, NaN, or what people and programs write for a missing number.
bool IsMissing(std::string_view cell);

// Finds a class by its name as FoldName sees it, or by its value if the name is a number.
class ClassIndex {
 public:
  static Result<ClassIndex> Create(const std::vector<std::string>& names);

  std::optional<int> Find(std::string_view label) const;
  // Whether some name is a number, so that a label cannot be taken as an index.
  bool has_numbers() const { return has_numbers_; }

 private:
  std::unordered_map<std::string, int> index_of_;
  bool has_numbers_ = false;
};

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_CELL_H_
