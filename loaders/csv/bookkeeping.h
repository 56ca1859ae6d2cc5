// Tells the columns that keep a table's books (times, ids and labels) from its features.
//
// A model does not name its features, so such a column would go unnoticed wherever it makes up the
// count. One whose name leaves no doubt is left out. One that only behaves like it may yet be a
// feature, and is refused until the user chooses the columns.

#ifndef RONDO_LOADERS_CSV_BOOKKEEPING_H_
#define RONDO_LOADERS_CSV_BOOKKEEPING_H_

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "loaders/csv/layout.h"

namespace rondo {

enum class ColumnRole { kUnknown, kTime, kId, kLabel };

// What the header says that the column is, beyond doubt. A table's only column is never passed
// over.
ColumnRole RoleByName(const Layout& layout, std::size_t column, const CsvOptions& options);

// How a column's values go from row to row.
struct Trend {
  void Add(double value);

  std::size_t rows = 0;
  std::size_t rises = 0;
  std::size_t falls = 0;
  std::size_t turns = 0;  // Where the steps stop growing or shrinking: few along a smooth curve.
  bool whole = true;
  double least = INFINITY;
  double most = -INFINITY;
  double least_rise = INFINITY;
  double most_rise = 0;
  double last = 0;
  double last_step = 0;
  bool steps_grow = false;
};

// What, short of RoleByName, speaks for a column of numbers being a log's clock.
enum class ClockSign {
  kNone,
  kPlace,  // It comes first, under a name that says nothing else.
  kName,   // Such as t, millis or header.stamp, which a feature may have too.
  kUnixTime,
};
ClockSign SignOfClock(const Layout& layout, std::size_t column, double first_value);

// Whether its values bear the sign out.
bool KeepsTime(ClockSign sign, const Trend& trend);

// How many of a clock's numbers make a second, if its Unix times or its name show that.
std::optional<double> UnitsInASecond(const Layout& layout, std::size_t column, const Trend& trend);

// One for each of the selection's values if they are to be judged, and otherwise none.
std::vector<Trend> TrendsToFollow(const Selection& selection);

Status RefuseBookkeeping(const Layout& layout, const Selection& selection,
                         std::span<const Trend> trends, const CsvOptions& options);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_BOOKKEEPING_H_
