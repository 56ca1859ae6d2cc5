// Follows a table's columns of times, to find where its recording pauses.

#ifndef RONDO_LOADERS_CSV_CLOCK_H_
#define RONDO_LOADERS_CSV_CLOCK_H_

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loaders/csv/bookkeeping.h"
#include "loaders/csv/layout.h"
#include "loaders/csv/moment.h"

namespace rondo {

// The times of one column, or of a column of dates with one of clock times.
class Timeline {
 public:
  // A row that is not added is taken to lie between its neighbours.
  void Add(std::size_t row, Moment now);
  // `max_gap` is in seconds. So are numbers, unless so many `units` of them make one.
  Pauses FindPauses(std::optional<double> max_gap, std::optional<double> units = {}) const;

  std::size_t changes() const { return changes_; }
  bool has_dates() const { return last_ && last_->has_date; }
  bool has_times() const { return std::isfinite(tick_); }
  // From the row before. 0 if unknown.
  double StepTo(std::size_t row) const;

 private:
  // Of a row whose digits behind the seconds differ from those of the row before.
  struct FractionStep {
    std::size_t row;
    float seconds;  // As decimals, which is how `steps_` counts them.
    float ticks;
  };

  std::vector<float> StepsOf(int reading) const;

  std::size_t last_row_ = 0;
  std::size_t changes_ = 0;
  std::optional<Moment> last_;  // Its readings that some row has ruled out are NaN.
  double tick_ = INFINITY;      // The finest so far.
  bool whole_ = true;           // Whether no time has had a fraction.
  // For each reading, the seconds from the row before.
  std::array<std::vector<float>, Moment::kReadings> steps_;
  bool padded_ = false;                       // Whether some fraction has begun with a 0.
  std::vector<FractionStep> fraction_steps_;  // Empty if so.
};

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
