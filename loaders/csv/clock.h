// Follows a table's column of times, to find where its recording pauses.

#ifndef RONDO_LOADERS_CSV_CLOCK_H_
#define RONDO_LOADERS_CSV_CLOCK_H_

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "loaders/csv/layout.h"
#include "loaders/csv/moment.h"

namespace rondo {

class LogClock {
 public:
  // It reads a column of dates with times, or one of each, or else numbers that are named as times.
  LogClock(const Layout& layout, const Selection& selection, const CsvOptions& options);

  // A row without a readable time is taken to lie between its neighbours.
  void Add(const Record& record);
  Pauses Finish() const;

 private:
  std::optional<Moment> MomentOf(const Record& record) const;

  const CsvOptions& options_;
  std::vector<std::size_t> stamps_;
  std::optional<std::size_t> numbers_;

  std::size_t rows_ = 0;
  std::size_t last_row_ = 0;
  std::optional<Moment> last_;  // Its readings that some row has ruled out are NaN.
  double tick_ = INFINITY;      // The finest so far.
  // For each reading, the seconds from the row before.
  std::array<std::vector<float>, Moment::kReadings> steps_;
};

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_CLOCK_H_
