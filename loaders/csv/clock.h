// Follows a table's columns of times, to find where its recording pauses.

#ifndef RONDO_LOADERS_CSV_CLOCK_H_
#define RONDO_LOADERS_CSV_CLOCK_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loaders/csv/bookkeeping.h"
#include "loaders/csv/layout.h"
#include "loaders/csv/timeline.h"

namespace rondo {

class LogClock {
 public:
  // It reads the columns of dates and clock times, a date that has a column for each field, and the
  // numbers that are no features and may be times.
  LogClock(const Layout& layout, const Selection& selection, const CsvOptions& options);

  void Add(const Record& record);
  // Adds a note for a column of times that could not be read.
  Pauses Finish(std::vector<std::string>& notes) const;

 private:
  struct Column {
    std::size_t index;
    bool holds_numbers;
    std::vector<std::size_t> fields;  // Of such a date, from the year on. Otherwise empty.
    std::optional<ClockSign> sign;    // Unless it surely holds times.
    Trend trend;                      // Of numbers.
    bool all_dates = true;            // Whether each row has had a date without a time.
    std::optional<Moment> now;
    Timeline alone;
    std::vector<Timeline> with_times;  // Its dates with the clock times of each column.
    std::size_t unread = 0;
    std::string first_unread;
  };

  void ChooseColumns(const Record& first);
  std::optional<Moment> Read(Column& column, std::string_view cell) const;
  // Those that change most often, or null if none changes.
  const Timeline* FinestStamps() const;
  const Column* FinestNumbers() const;
  Pauses FindPauses() const;

  const Layout& layout_;
  const Selection& selection_;
  const CsvOptions& options_;
  std::vector<Column> columns_;
  std::size_t rows_ = 0;
};

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_CLOCK_H_
