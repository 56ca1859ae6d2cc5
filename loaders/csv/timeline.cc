#include "loaders/csv/timeline.h"

#include <algorithm>
#include <utility>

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

// A radio or a serial port delivers readings in bursts, stamped as they arrive, so that a long step
// comes every few rows and takes most of the time. Returns that step, or 0. Steps above `at_most`
// are never such: a logger that sleeps between recordings is regular too.
double StepBetweenBursts(const std::vector<float>& steps, double above, double at_most) {
  constexpr std::size_t kFewestBursts = 3, kLongestBurst = 64;
  std::vector<float> sizes;
  std::vector<std::size_t> lengths;
  double between = 0, within = 0;
  for (std::size_t row = 0, start = 0; row < steps.size(); ++row) {
    if (std::abs(steps[row]) <= above) {
      within += std::abs(steps[row]);
    } else if (steps[row] > 0 && steps[row] <= at_most) {
      between += steps[row];
      sizes.push_back(steps[row]);
      lengths.push_back(row - std::exchange(start, row));
    }
  }
  if (sizes.size() < kFewestBursts || between < within) return 0;
  const auto median = [](auto& values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
  };
  const std::size_t usual = median(lengths);
  std::size_t in_bursts = 0;
  for (const std::size_t length : lengths)
    in_bursts += length <= 2 * usual && usual <= 2 * length ? length : 0;
  return usual <= kLongestBurst && 3 * in_bursts >= 2 * steps.size() ? median(sizes) : 0;
}

}  // namespace

void Timeline::Add(std::size_t row, Moment now) {
  if (last_) {
    for (int i = 0; i < Moment::kReadings; ++i) {
      if (std::isnan(last_->seconds[i])) now.seconds[i] = NAN;
    }
    const auto is_nan = [](double seconds) { return std::isnan(seconds); };
    if (std::all_of(now.seconds.begin(), now.seconds.end(), is_nan)) return;
  }
  bool changed = false;
  for (int i = 0; last_ && i < Moment::kReadings; ++i) {
    double step = now.seconds[i] - last_->seconds[i];
    if (std::isnan(step)) {
      steps_[i] = std::vector<float>();
      continue;
    }
    if (now.has_date != last_->has_date) {  // Some loggers write the date only now and then.
      step = std::remainder(step, kSecondsInADay);
    } else if (!now.has_date && step < -now.cycle / 2) {
      step += now.cycle;
    }
    changed |= step != 0;
    steps_[i].resize(row);
    steps_[i].push_back(
        static_cast<float>(std::clamp(step / static_cast<double>(row - last_row_), -1e30, 1e30)));
  }
  changes_ += changed ? 1 : 0;
  padded_ |= std::isnan(now.ticks);
  if (padded_) {
    fraction_steps_.clear();
  } else if (last_ && now.ticks != last_->ticks) {
    const auto rows = static_cast<double>(row - last_row_);
    fraction_steps_.push_back(
        {row, static_cast<float>((now.ticks * now.tick - last_->ticks * last_->tick) / rows),
         static_cast<float>((now.ticks - last_->ticks) / rows)});
  }
  // A date alone, among dates with times, is midnight.
  if (now.tick > 0) tick_ = std::min(tick_, now.tick);
  whole_ &= now.seconds[0] == std::trunc(now.seconds[0]);
  last_ = now;
  last_row_ = row;
}

double Timeline::StepTo(std::size_t row) const {
  for (const std::vector<float>& steps : steps_) {
    if (row < steps.size()) return steps[row];
  }
  return 0;
}

// A logger that prints its milliseconds as a plain number writes 7.5, 7.55 and 7.105
// for 7.005, 7.055 and 7.105. That shows in a time that runs backwards less often if it is read so.
std::vector<float> Timeline::StepsOf(int reading) const {
  const std::vector<float>& decimal = steps_[reading];
  if (decimal.empty()) return {};
  std::vector<float> counted = decimal;
  for (const FractionStep& step : fraction_steps_)
    counted[step.row] += static_cast<float>(step.ticks * tick_ - step.seconds);
  const auto turns = [](const std::vector<float>& steps) {
    return std::min(std::ranges::count_if(steps, [](float step) { return step < 0; }),
                    std::ranges::count_if(steps, [](float step) { return step > 0; }));
  };
  return turns(counted) < turns(decimal) ? counted : decimal;
}

// Of the readings that suit every row, the true one has the fewest pauses: a wrong one takes each
// new day or month for a leap.
Pauses Timeline::FindPauses(std::optional<double> max_gap, std::optional<double> units) const {
  constexpr double kMostSecondsBetweenBursts = 2;
  if (!last_) return {};
  const bool numbers = std::isinf(last_->tick);
  std::optional<Pauses> best;
  for (int i = 0; i < Moment::kReadings; ++i) {
    const std::vector<float> steps = StepsOf(i);
    if (steps.empty() || (best && last_->rather_not == i)) continue;
    const bool plain = numbers && i == 0;
    double longest = max_gap ? *max_gap * (plain ? units.value_or(1) : 1)
                             : LongestStep(steps, numbers || has_times() ? tick_ : 0);
    if (!max_gap) {
      // Whole numbers are most often milliseconds.
      const double second = plain ? units.value_or(whole_ ? 1e3 : 1) : 1;
      longest = std::max(
          longest, 2.5 * StepBetweenBursts(steps, longest, kMostSecondsBetweenBursts * second));
    }
    Pauses pauses;
    std::size_t rises = 0, falls = 0;
    for (std::size_t row = 0; row < steps.size(); ++row) {
      if (std::abs(steps[row]) > longest * (1 + 1e-6)) pauses.rows.push_back(row);
      rises += steps[row] > 0 ? 1 : 0;
      falls += steps[row] < 0 ? 1 : 0;
    }
    pauses.newest_first = falls >= 3 && falls > 4 * rises;
    if (!best || pauses.rows.size() < best->rows.size()) best = std::move(pauses);
  }
  return best.value_or(Pauses());
}

}  // namespace rondo
