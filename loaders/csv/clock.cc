#include "loaders/csv/clock.h"

#include <algorithm>

#include "loaders/csv/bookkeeping.h"

namespace rondo {
namespace {

// The longest step that is no pause. Stamps repeat where they are coarser than the rate, jitter,
// and skip weekends, so the usual step is a long one among those that are not 0.
double LongestStep(const std::vector<float>& steps, double tick) {
  std::vector<float> sizes;
  for (const float step : steps) {
    if (step != 0) sizes.push_back(std::abs(step));
  }
  if (sizes.empty()) return 0;
  // A lone change is a pause unless the stamp has just turned over.
  if (sizes.size() == 1 && steps.size() > 2)
    return 2.5 * (tick > 0 ? std::max(tick, 1.0) : kSecondsInADay / 2);
  const auto tenth = [&](std::size_t tenths) -> double {
    const auto nth = sizes.begin() + static_cast<std::ptrdiff_t>((sizes.size() - 1) * tenths / 10);
    std::nth_element(sizes.begin(), nth, sizes.end());
    return *nth;
  };
  const double usual = std::min(tenth(9), 4 * tenth(5));
  // A steady clock shows even one missing row, unless that could be the rounding of its stamps.
  const bool steady = usual <= 1.01 * tenth(1);
  return steady ? std::min(1.5 * usual + tick, 2.5 * usual) : 2.5 * usual;
}

}  // namespace

LogClock::LogClock(const Layout& layout, const Selection& selection, const CsvOptions& options)
    : options_(options) {
  constexpr std::size_t kMostStamps = 4;
  for (std::size_t column = 0; column < layout.width() && stamps_.size() < kMostStamps; ++column) {
    if (layout.kinds[column] == ColumnKind::kTime) {
      stamps_.push_back(column);
    } else if (!numbers_ && RoleByName(layout, column, options) == ColumnRole::kTime &&
               std::count(selection.values.begin(), selection.values.end(), column) == 0) {
      numbers_ = column;
    }
  }
}

std::optional<Moment> LogClock::MomentOf(const Record& record) const {
  std::optional<Moment> date, time;
  for (const std::size_t column : stamps_) {
    const std::optional<Moment> moment = ParseMoment(record.cells[column]);
    if (!moment) continue;
    if (moment->has_date && moment->tick > 0) return moment;
    std::optional<Moment>& part = moment->has_date ? date : time;
    if (!part) part = moment;
  }
  if (date && time) {
    for (double& seconds : date->seconds) seconds += time->seconds[0];
    date->tick = time->tick;
    return date;
  }
  if (!stamps_.empty()) return date ? date : time;
  const std::optional<Number> number = ParseNumber(record.cells[*numbers_], options_.decimal_mark);
  if (!number || !std::isfinite(number->value)) return std::nullopt;
  return MomentOfNumber(number->value);
}

void LogClock::Add(const Record& record) {
  if (stamps_.empty() && !numbers_) return;
  const std::size_t row = rows_++;
  std::optional<Moment> now = MomentOf(record);
  if (!now) return;
  if (last_) {
    if (now->has_date != last_->has_date || (now->tick > 0) != (last_->tick > 0)) return;
    for (int i = 0; i < Moment::kReadings; ++i) {
      const bool repeats = i > 0 && !stamps_.empty() && !now->has_date;
      if (repeats || std::isnan(last_->seconds[i])) now->seconds[i] = NAN;
    }
    const auto is_nan = [](double seconds) { return std::isnan(seconds); };
    if (std::all_of(now->seconds.begin(), now->seconds.end(), is_nan)) return;
  }
  for (int i = 0; last_ && i < Moment::kReadings; ++i) {
    double step = now->seconds[i] - last_->seconds[i];
    if (std::isnan(step)) {
      steps_[i] = std::vector<float>();
      continue;
    }
    if (!now->has_date && step < -now->cycle / 2) step += now->cycle;
    steps_[i].resize(row);
    steps_[i].push_back(
        static_cast<float>(std::clamp(step / static_cast<double>(row - last_row_), -1e30, 1e30)));
  }
  tick_ = std::min(tick_, now->tick);
  last_ = now;
  last_row_ = row;
}

// Of the readings that suit every row, the true one has the fewest pauses: a wrong one takes each
// new day or month for a leap.
Pauses LogClock::Finish() const {
  std::optional<Pauses> best;
  for (const std::vector<float>& steps : steps_) {
    if (steps.empty()) continue;
    const double longest = options_.max_gap ? *options_.max_gap : LongestStep(steps, tick_);
    Pauses pauses;
    std::size_t rises = 0, falls = 0;
    for (std::size_t row = 0; row < steps.size(); ++row) {
      if (std::abs(steps[row]) > longest * (1 + 1e-6)) pauses.rows.push_back(row);
      rises += steps[row] > 0 ? 1 : 0;
      falls += steps[row] < 0 ? 1 : 0;
    }
    pauses.newest_first = !stamps_.empty() && falls >= 3 && falls > 4 * rises;
    if (!best || pauses.rows.size() < best->rows.size()) best = std::move(pauses);
  }
  return best.value_or(Pauses());
}

}  // namespace rondo
