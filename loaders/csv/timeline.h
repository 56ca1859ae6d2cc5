// The steps from each of a log's times to the next, and which of them are pauses.

#ifndef RONDO_LOADERS_CSV_TIMELINE_H_
#define RONDO_LOADERS_CSV_TIMELINE_H_

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "loaders/csv/csv.h"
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

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_TIMELINE_H_
