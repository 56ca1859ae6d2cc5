#include "loaders/csv/clock.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace rondo {
namespace {

// The columns named year, month and day, and as many of hour, minute and second as follow.
std::vector<std::size_t> DateFields(const Layout& layout) {
  std::vector<std::size_t> fields;
  for (const char* wanted : {"year", "month", "day", "hour", "minute", "second"}) {
    const auto found = std::ranges::find(layout.names, wanted, FoldName);
    if (found == layout.names.end()) break;
    fields.push_back(found - layout.names.begin());
  }
  if (fields.size() < 3) fields.clear();
  return fields;
}

std::string JoinFields(const Record& record, const std::vector<std::size_t>& fields) {
  std::string text(record.cells[fields[0]]);
  for (std::size_t i = 1; i < fields.size(); ++i)
    (text += "-- ::"[i - 1]) += record.cells[fields[i]];
  return fields.size() == 4 ? text + ":00" : text;
}

}  // namespace

LogClock::LogClock(const Layout& layout, const Selection& selection, const CsvOptions& options)
    : layout_(layout), selection_(selection), options_(options) {}

void LogClock::ChooseColumns(const Record& first) {
  constexpr std::size_t kMostColumns = 8;
  std::vector<bool> is_read(layout_.width());
  for (const std::size_t column : selection_.values) is_read[column] = true;
  if (selection_.label) is_read[*selection_.label] = true;
  std::vector<Column> possible;
  for (std::size_t i = 0; i < layout_.width() && columns_.size() < kMostColumns; ++i) {
    const bool stamps = layout_.kinds[i] == ColumnKind::kTime;
    if (is_read[i]) continue;
    const ColumnRole role = RoleByName(layout_, i, options_);
    if (stamps || role == ColumnRole::kTime) {
      columns_.push_back({.index = i, .holds_numbers = !stamps});
    } else if (const std::optional<Number> number =
                   ParseNumber(first.cells[i], options_.decimal_mark);
               number && role == ColumnRole::kUnknown && possible.size() < kMostColumns) {
      const ClockSign sign = SignOfClock(layout_, i, number->value);
      if (sign != ClockSign::kNone)
        possible.push_back({.index = i, .holds_numbers = true, .sign = sign});
    }
  }
  if (const std::vector<std::size_t> fields = DateFields(layout_); !fields.empty()) {
    std::erase_if(possible,
                  [&](const Column& one) { return std::ranges::count(fields, one.index); });
    columns_.push_back({.index = fields[0], .holds_numbers = false, .fields = fields});
  }
  if (!columns_.empty())
    std::erase_if(possible, [](const Column& one) { return one.sign == ClockSign::kPlace; });
  std::ranges::move(possible, std::back_inserter(columns_));
  for (Column& column : columns_) column.with_times.resize(columns_.size());
}

std::optional<Moment> LogClock::Read(Column& column, std::string_view cell) const {
  if (!column.holds_numbers) return ParseMoment(cell);
  const std::optional<Number> number = ParseNumber(cell, options_.decimal_mark);
  if (!number || !std::isfinite(number->value)) return std::nullopt;
  column.trend.Add(number->value);
  return MomentOfNumber(number->value);
}

void LogClock::Add(const Record& record) {
  const std::size_t row = rows_++;
  if (row == 0) ChooseColumns(record);
  for (Column& column : columns_) {
    const std::string joined = column.fields.empty() ? "" : JoinFields(record, column.fields);
    const std::string_view cell = column.fields.empty() ? record.cells[column.index] : joined;
    column.now = Read(column, cell);
    if (column.now) {
      column.alone.Add(row, *column.now);
    } else if (!IsMissing(cell) && column.unread++ == 0) {
      column.first_unread = cell;
    }
  }
  for (Column& column : columns_) {
    if (!column.now) continue;
    const std::optional<Moment> date = DateAlone(*column.now);
    column.all_dates &= date.has_value();
    for (std::size_t i = 0; date && i < columns_.size(); ++i) {
      const std::optional<Moment>& time = columns_[i].now;
      if (!time || time->has_date || columns_[i].holds_numbers) continue;
      Moment both = *date;
      for (double& seconds : both.seconds) seconds += time->seconds[0];
      both.tick = time->tick;
      both.ticks = time->ticks;
      column.with_times[i].Add(row, both);
    }
  }
}

const Timeline* LogClock::FinestStamps() const {
  const Timeline* finest = nullptr;
  const auto rank = [](const Timeline& line) {
    return std::pair(line.changes(), line.has_dates());
  };
  const auto consider = [&](const Timeline& line) {
    if (line.changes() > 0 && (finest == nullptr || rank(line) > rank(*finest))) finest = &line;
  };
  for (const Column& column : columns_) {
    // A date that never changes may be any, such as that of a birth.
    if (column.alone.changes() == 0 || 2 * column.unread > rows_ ||
        (column.holds_numbers && !column.all_dates))
      continue;
    for (const Timeline& line : column.with_times) consider(line);
    if (!column.holds_numbers) consider(column.alone);
  }
  return finest;
}

const LogClock::Column* LogClock::FinestNumbers() const {
  const Column* finest = nullptr;
  for (const Column& column : columns_) {
    if (column.holds_numbers && 2 * column.unread <= rows_ &&
        column.alone.changes() > (finest == nullptr ? 0 : finest->alone.changes()) &&
        (!column.sign || KeepsTime(*column.sign, column.trend)))
      finest = &column;
  }
  return finest;
}

Pauses LogClock::Finish(std::vector<std::string>& notes) const {
  for (const Column& column : columns_) {
    if (column.sign || 10 * column.unread <= rows_) continue;
    notes.push_back(Format("%s cannot be checked for gaps: %s is no known form of a time",
                           layout_.Describe(column.index).c_str(),
                           Quoted(column.first_unread).c_str()));
  }
  Pauses pauses = options_.max_gap == INFINITY ? Pauses() : FindPauses();
  pauses.has_times = FinestStamps() != nullptr || FinestNumbers() != nullptr;
  return pauses;
}

Pauses LogClock::FindPauses() const {
  const Timeline* stamps = FinestStamps();
  const Column* counted = FinestNumbers();
  Pauses pauses = stamps == nullptr ? Pauses() : stamps->FindPauses(options_.max_gap);
  if (counted == nullptr) return pauses;
  const Timeline& numbers = counted->alone;
  const std::optional<double> units = UnitsInASecond(layout_, counted->index, counted->trend);
  if (stamps == nullptr) return numbers.FindPauses(options_.max_gap, units);
  // `max_gap` is in seconds wherever there are clock times.
  if (numbers.changes() <= stamps->changes() || (options_.max_gap && stamps->has_times()))
    return pauses;

  // Numbers show what the stamps are too coarse for. They may count from each day's or second's
  // start, or stand still while the device sleeps, so the stamps' own pauses count too.
  std::vector<std::size_t> finer = numbers.FindPauses(options_.max_gap, units).rows;
  std::erase_if(
      finer, [&](std::size_t row) { return numbers.StepTo(row) < 0 && stamps->StepTo(row) > 0; });
  // Under a limit that suits the numbers, each new date would be a pause.
  const std::vector<std::size_t> coarse =
      options_.max_gap ? stamps->FindPauses(std::max(*options_.max_gap, kSecondsInADay)).rows
                       : pauses.rows;
  pauses.rows.clear();
  std::set_union(coarse.begin(), coarse.end(), finer.begin(), finer.end(),
                 std::back_inserter(pauses.rows));
  return pauses;
}

}  // namespace rondo
