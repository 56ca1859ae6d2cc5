#include "loaders/csv/bookkeeping.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"

namespace rondo {
namespace {

// Lists of words, with a space on either side of each.
constexpr std::string_view kQualifiers =
    " s sec secs second seconds ms msec millis millisecond milliseconds us \u03bcs usec micros "
    "microseconds ns nanos nanoseconds min minutes hours utc gmt iso local unix epoch posix "
    "elapsed rel relative abs absolute since boot start in sys system device host sensor sample "
    "frame row record ";
constexpr std::string_view kTimeNames =
    " time timestamp timestamps datetime date unixtime epochtime uptime timems timestep zeit "
    "zeitstempel datum tiempo fecha horodatage \u65f6\u95f4 \uc2dc\uac04 ";
constexpr std::string_view kIdNames =
    " id uid uuid index idx unnamed0 subject user participant person patient session trial "
    "recording ";
constexpr std::string_view kLabelNames =
    " label labels class classes classid classindex classidx klasse classe clase target targets "
    "groundtruth ytrue ";
// These are the names of features too, as t is of a temperature.
constexpr std::string_view kPossibleTimeNames =
    " t ts times stamp tick ticks clock day tempo temps ";
constexpr std::string_view kCounterNames =
    " step n i k no nr num number seq sequence count counter line packet ";
constexpr std::string_view kPossibleLabelNames =
    " gt truth class target category activity gesture action exercise annotation outcome output "
    "result tag cls lbl species diagnosis anomaly ";
// These are as often inputs, and so count only in a table whose labels are not known.
constexpr std::string_view kPossibleStateNames =
    " is has state status mode phase stage event fall falls fault failure defect condition posture "
    "occupancy occupied detected alarm emotion intent prediction predicted ";
constexpr std::string_view kPossibleIdNames =
    " subject user participant person patient session trial recording customer serial key run "
    "episode series segment clip repetition rep ";
constexpr std::string_view kNumberings = " no nr num number ";
// What is measured may well rise steadily.
constexpr std::string_view kQuantities =
    " temperature temp pressure humidity altitude elevation height depth position pos distance "
    "odometer speed velocity angle heading voltage current charge battery energy power level "
    "volume weight mass load force price total cumulative ramp trend frequency freq lat latitude "
    "lon longitude ";
// Of the qualifiers, those that name a time when they stand alone.
constexpr std::string_view kClockWords = " unix epoch posix elapsed utc boot ";
constexpr std::pair<std::string_view, double> kUnitsInASecond[] = {
    {" ms msec millis millisecond milliseconds ", 1e3},
    {" us \u03bcs usec micros microseconds ", 1e6},
    {" ns nanos nanoseconds ", 1e9},
    {" s sec secs second seconds ", 1},
    {" min minutes ", 1.0 / 60},
    {" h hours ", 1.0 / 3600}};
// What programs call a column that has no name, with or without its number.
constexpr std::string_view kPlaceholders = " c col column v var field unnamed ";

bool IsIn(std::string_view list, const std::string& word) {
  return list.find(" " + word + " ") != list.npos;
}

bool IsDigits(std::string_view word) { return word.find_first_not_of("0123456789") == word.npos; }

// "SubjectID_2" is subject, id and 2.
std::vector<std::string> FoldedWords(std::string_view name) {
  const auto is_lower = [](char c) { return (c >= 'a' && c <= 'z') || (c & 0x80) != 0; };
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::vector<std::string> words;
  for (std::size_t start = 0, end = 0; start < name.size(); start = std::max(end, start + 1)) {
    const auto take = [&](auto is_kind) {
      while (end < name.size() && is_kind(name[end])) ++end;
    };
    end = start;
    if (is_digit(name[start])) {
      take(is_digit);
    } else {
      take(is_upper);
      take(is_lower);
    }
    std::string word = FoldName(name.substr(start, end - start));
    if (!word.empty()) words.push_back(std::move(word));
  }
  return words;
}

bool AnyIsIn(std::string_view list, const std::vector<std::string>& words) {
  return std::ranges::any_of(words, [&](const std::string& word) { return IsIn(list, word); });
}

std::string_view NameOfColumn(const Layout& layout, std::size_t column) {
  return layout.names.empty() ? std::string_view() : layout.names[column];
}

std::optional<double> StatedUnitsInASecond(std::string_view name) {
  const std::vector<std::string> words = FoldedWords(name);
  for (const auto& [spellings, units] : kUnitsInASecond) {
    if (AnyIsIn(spellings, words)) return units;
  }
  return std::nullopt;
}

// A column's words without what is in brackets and without qualifiers: "unix_time_ms (raw)" is
// time.
struct ColumnName {
  explicit ColumnName(std::string_view name)
      : words(FoldedWords(name.substr(0, name.find_first_of("([", 1)))), has_words(!words.empty()) {
    std::erase_if(words, [](const std::string& word) { return IsIn(kQualifiers, word); });
    for (const std::string& word : words) joined += word;
  }

  bool EndsIn(std::string_view list) const { return !words.empty() && IsIn(list, words.back()); }
  bool HasOneOf(std::string_view list) const { return AnyIsIn(list, words); }
  bool IsPlaceholder() const {
    const auto is_vague = [](const std::string& word) {
      return IsDigits(word) || IsIn(kPlaceholders, word);
    };
    return words.empty() ? !has_words
                         : joined != "c" && joined != "v" &&
                               std::all_of(words.begin(), words.end(), is_vague);
  }

  std::vector<std::string> words;
  bool has_words;
  std::string joined;
};

bool IsIdName(const ColumnName& name) {
  const std::string& joined = name.joined;
  const std::string stem = joined.ends_with("id") ? joined.substr(0, joined.size() - 2) : joined;
  return IsIn(kIdNames, joined) || IsIn(kIdNames, stem) || IsIn(kQualifiers, stem) ||
         name.EndsIn(" id uuid idx ");
}

// As "run" and "subject_no" do.
bool MayNameAnId(const ColumnName& name) {
  const std::size_t count = name.words.size();
  return (count == 1 || (count == 2 && name.EndsIn(kNumberings))) &&
         IsIn(kPossibleIdNames, name.words[0]);
}

// Whether the column is the only one without a number in its name, as after t0 ... t39.
bool StandsApartByName(const Layout& layout, const Selection& selection, std::size_t column) {
  constexpr std::size_t kFewestColumns = 5;
  const auto fits = [&](std::size_t other) {
    return (layout.names[other].find_first_of("0123456789") == std::string::npos) ==
           (other == column);
  };
  return !layout.names.empty() && selection.values.size() >= kFewestColumns &&
         std::all_of(selection.values.begin(), selection.values.end(), fits);
}

// Of the years 2001 to 2065, in seconds or in any of their thousandths.
std::optional<double> UnixUnitsInASecond(double least, double most) {
  for (const double units : {1.0, 1e3, 1e6, 1e9}) {
    if (least >= 1e9 * units && most < 3e9 * units) return units;
  }
  return std::nullopt;
}

bool HoldsUnixTimes(const Trend& trend) {
  return UnixUnitsInASecond(trend.least, trend.most).has_value();
}

bool MostlyFalls(const Trend& trend) { return trend.falls >= 2 && trend.rises * 8 <= trend.falls; }
bool MostlyRises(const Trend& trend) { return trend.rises >= 2 && trend.falls * 8 <= trend.rises; }

bool CouldBeClasses(const Trend& trend) {
  return trend.whole && trend.least >= -1 && trend.most < 100;
}

// What is known of a column besides its values.
struct Setting {
  bool unnamed;
  bool first;
  bool last;
};

bool RunsLikeAClock(const Trend& trend, const Setting& setting) {
  constexpr double kUnixTimeIn2001 = 1e9;
  if (trend.rises < 4) return false;
  if (trend.falls == 0 && trend.least >= kUnixTimeIn2001) return true;
  const bool even = trend.most_rise <= 1.01 * trend.least_rise;
  // A count may pause or start again with each recording, but so does the hour of the day.
  if (trend.rises + 1 < trend.rows) return even && trend.whole && setting.unnamed && setting.first;
  if (even) return trend.whole || setting.unnamed || setting.first;
  // A clock jitters, where a short stretch of a signal rises smoothly.
  if (trend.rises < 8 || trend.turns * 8 < trend.rows) return false;
  return setting.unnamed ? setting.first || setting.last
                         : setting.first && trend.most_rise <= 3 * trend.least_rise;
}

// Of the only column of whole numbers. Flags that flip all the time, or are never set, are
// features.
bool RunsLikeALabel(const Trend& trend, const Setting& setting) {
  if (!setting.unnamed || !(setting.first || setting.last) || trend.rows < 8) return false;
  const std::size_t changes = trend.rises + trend.falls;
  if (changes == 0) return trend.most > 1;
  if (!CouldBeClasses(trend)) return trend.falls == 0 && changes * 4 <= trend.rows;
  return changes * 4 <= trend.rows || trend.most - trend.least >= 2;
}

}  // namespace

ColumnRole RoleByName(const Layout& layout, std::size_t column, const CsvOptions& options) {
  if (layout.names.empty() || layout.width() == 1) return ColumnRole::kUnknown;
  const ColumnName name(layout.names[column]);
  if (IsIn(kTimeNames, name.joined) || name.EndsIn(" timestamp ")) return ColumnRole::kTime;
  if (IsIn(kLabelNames, name.joined) || name.HasOneOf(" label ")) return ColumnRole::kLabel;
  // A motor's current is an id too, and a model that takes integers may well take ids.
  const bool whole = layout.kinds[column] != ColumnKind::kReal;
  return whole && !IsIndex(options.type) && IsIdName(name) ? ColumnRole::kId : ColumnRole::kUnknown;
}

void Trend::Add(double value) {
  if (rows > 0) {
    const double step = value - last;
    if (step < 0) ++falls;
    if (step > 0) {
      ++rises;
      least_rise = std::min(least_rise, step);
      most_rise = std::max(most_rise, step);
    }
    if (step != last_step && (step > last_step) != steps_grow) {
      steps_grow = !steps_grow;
      if (rows > 2) ++turns;
    }
    last_step = step;
  }
  whole = whole && value == std::trunc(value);
  least = std::min(least, value);
  most = std::max(most, value);
  last = value;
  ++rows;
}

ClockSign SignOfClock(const Layout& layout, std::size_t column, double first_value) {
  const std::string_view text = NameOfColumn(layout, column);
  const ColumnName name(text);
  if (name.HasOneOf(" id uuid idx ") || MayNameAnId(name)) return ClockSign::kNone;
  if (UnixUnitsInASecond(first_value, first_value)) return ClockSign::kUnixTime;
  const bool timely = name.words.empty()
                          ? StatedUnitsInASecond(text) || AnyIsIn(kClockWords, FoldedWords(text))
                          : name.HasOneOf(" time stamp ") || IsIn(kPossibleTimeNames, name.joined);
  if (timely) return ClockSign::kName;
  const bool open =
      layout.names.empty() || !(name.words.empty() || IsIdName(name) ||
                                name.HasOneOf(kCounterNames) || name.HasOneOf(kQuantities));
  return column == 0 && open ? ClockSign::kPlace : ClockSign::kNone;
}

bool KeepsTime(ClockSign sign, const Trend& trend) {
  if (sign == ClockSign::kPlace) return trend.rises + 1 == trend.rows;
  return MostlyRises(trend) || (sign == ClockSign::kUnixTime && MostlyFalls(trend));
}

std::optional<double> UnitsInASecond(const Layout& layout, std::size_t column, const Trend& trend) {
  const std::optional<double> units = UnixUnitsInASecond(trend.last, trend.last);
  const std::optional<double> stated = StatedUnitsInASecond(NameOfColumn(layout, column));
  return stated ? stated : units;
}

std::vector<Trend> TrendsToFollow(const Selection& selection) {
  constexpr std::size_t kMostColumns = 1 << 18;  // A trend is far larger than a cell.
  const std::size_t columns = selection.values.size();
  return std::vector<Trend>(selection.by_default && columns <= kMostColumns ? columns : 0);
}

// A column must stand apart: in a table where most columns rise, rising says nothing.
Status RefuseBookkeeping(const Layout& layout, const Selection& selection,
                         std::span<const Trend> trends, const CsvOptions& options) {
  if (trends.size() < 2) return {};
  const auto count = [&](auto has_trait) -> std::size_t {
    return std::count_if(trends.begin(), trends.end(), has_trait);
  };
  const bool few_rise = 2 * count(MostlyRises) <= trends.size();
  const bool few_fall = 2 * count(MostlyFalls) <= trends.size();
  const bool few_unix = 2 * count(HoldsUnixTimes) <= trends.size();
  const bool few_classes = 2 * count(CouldBeClasses) <= trends.size();
  const bool one_whole = count([](const Trend& trend) { return trend.whole; }) == 1;
  const bool has_axes = std::any_of(layout.names.begin(), layout.names.end(),
                                    [](const std::string& name) { return FoldName(name) == "z"; });
  // Where the default has left out one column, a name that it does not know may hide another.
  const bool wary =
      std::any_of(selection.left_out.begin(), selection.left_out.end(), [&](std::size_t i) {
        return layout.kinds[i] != ColumnKind::kText &&
               (layout.kinds[i] != ColumnKind::kTime ||
                RoleByName(layout, i, options) != ColumnRole::kUnknown);
      });

  for (std::size_t i = 0; i < trends.size(); ++i) {
    const Trend& trend = trends[i];
    const std::size_t column = selection.values[i];
    const ColumnName name(NameOfColumn(layout, column));
    const Setting setting{wary || name.IsPlaceholder(), i == 0, i + 1 == trends.size()};
    const bool named_as_time = (name.has_words && name.words.empty()) || name.HasOneOf(" time ") ||
                               IsIn(kPossibleTimeNames, name.joined) ||
                               IsIn(kCounterNames, name.joined) || IsIn(kTimeNames, name.joined) ||
                               (trend.whole && IsIdName(name));
    const bool measured =
        (name.HasOneOf(kQuantities) && !named_as_time) || name.HasOneOf(" sin cos ");
    const bool named_as_label =
        (name.joined == "y" ? !has_axes : name.HasOneOf(kPossibleLabelNames)) ||
        (!selection.label &&
         (name.HasOneOf(kPossibleStateNames) ||
          ((setting.first || setting.last) && StandsApartByName(layout, selection, column))));
    if (measured) continue;
    const char* role = nullptr;
    if (few_rise && MostlyRises(trend) && (named_as_time || RunsLikeAClock(trend, setting))) {
      role = "rises like a time or an index";
    } else if (!options.holds_targets && ((few_fall && MostlyFalls(trend) && named_as_time) ||
                                          (few_unix && HoldsUnixTimes(trend)))) {
      role = "looks like a time or an index";
    } else if (!options.holds_targets &&
               ((trend.whole && !IsIndex(options.type) && MayNameAnId(name)) ||
                (named_as_label && few_classes && CouldBeClasses(trend)) ||
                (one_whole && trend.whole && !(selection.label && setting.last) &&
                 RunsLikeALabel(trend, setting)))) {
      role = "looks like a label or an id";
    }
    if (role == nullptr) continue;
    return InvalidArgument(
        "%s %s; %s", layout.Describe(column).c_str(), role,
        options.holds_targets
            ? "set `label_column`, or give the targets in a file of their own, such as a .npy file"
            : "set `columns` to those that the model takes, with it or without it");
  }
  return {};
}

}  // namespace rondo
