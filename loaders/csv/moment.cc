#include "loaders/csv/moment.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>

namespace rondo {
namespace {

constexpr std::size_t kLongestMoment = 80;
constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};

// Reads lower-case text from the front.
class MomentScanner {
 public:
  explicit MomentScanner(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool at_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  bool Take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }
  std::string_view TakeAnyOf(std::string_view characters) {
    const std::string_view run = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(run.size());
    return run;
  }
  std::string_view Digits() { return TakeAnyOf("0123456789"); }
  std::string_view Word() { return TakeAnyOf("abcdefghijklmnopqrstuvwxyz"); }

 private:
  std::string_view rest_;
};

double ValueOfDigits(std::string_view digits) {
  double value = 0;
  for (const char digit : digits) value = 10 * value + (digit - '0');
  return value;
}

// NaN if there is no such day.
double StartOfDay(double year, double month, double day) {
  if (!(year >= 1 && year <= 9999 && month >= 1 && month <= 12 && day >= 1 && day <= 31))
    return NAN;
  const auto date =
      std::chrono::year(static_cast<int>(year)) / static_cast<int>(month) / static_cast<int>(day);
  if (!date.ok()) return NAN;
  return kSecondsInADay *
         static_cast<double>(std::chrono::sys_days{date}.time_since_epoch().count());
}

// The place, from 1, of the name that the word is or abbreviates; or 0.
template <std::size_t N>
int PlaceAmong(const std::string_view (&names)[N], std::string_view word) {
  for (std::size_t i = 0; i < N && word.size() >= 3; ++i) {
    if (names[i].starts_with(word)) return static_cast<int>(i) + 1;
  }
  return 0;
}

// Takes "z", "cet", "(msk)", "(central european time)", "europe/berlin" or "[europe/berlin]", if it
// comes next.
void TakeZoneName(MomentScanner& in) {
  MomentScanner zone = in;
  if (zone.Take(" (") && zone.TakeAnyOf("abcdefghijklmnopqrstuvwxyz ").ends_with(" time") &&
      zone.Take(")")) {
    in = zone;
    return;
  }
  zone = in;
  zone.TakeAnyOf(" ([");
  const std::string_view name = zone.Word();
  if (PlaceAmong(kMonths, name) > 0 || PlaceAmong(kWeekdays, name) > 0) return;
  if (!name.empty() && zone.Take("/")) {
    zone.TakeAnyOf("abcdefghijklmnopqrstuvwxyz/_-");
  } else if (name != "z" && (name.size() > 5 || name.size() < (name.ends_with('t') ? 2U : 3U))) {
    return;
  }
  zone.TakeAnyOf(")]");
  in = zone;
}

// The seconds by which a zone is ahead: "+01:00", "-0500", "gmt+1". A name alone counts as 0.
double TakeZone(MomentScanner& in) {
  TakeZoneName(in);
  MomentScanner zone = in;
  zone.TakeAnyOf(" ");
  const double sign = zone.Take("-") ? -1 : zone.Take("+") ? 1 : 0;
  const std::string_view digits = sign == 0 ? "" : zone.Digits();
  double hours = ValueOfDigits(digits.substr(0, 2));
  if (digits.size() == 4) hours += ValueOfDigits(digits.substr(2)) / 60;
  if (sign != 0 && zone.Take(":")) hours += ValueOfDigits(zone.Digits()) / 60;
  in = zone;
  if (sign != 0) TakeZoneName(in);
  return sign * hours * 3600;
}

// Hours may pass 24, in a time that has elapsed.
std::optional<Moment> TakeTime(MomentScanner& in) {
  Moment time{.tick = 60, .cycle = kSecondsInADay};
  const double first = ValueOfDigits(in.Digits());
  double seconds = first;
  int fields = 1;
  for (; fields < 3 && in.Take(":"); ++fields) {
    const std::string_view digits = in.Digits();
    // Microcontrollers often print 9:5:7.
    if (digits.empty() || digits.size() > 2 || ValueOfDigits(digits) > 60) return std::nullopt;
    seconds = 60 * seconds + ValueOfDigits(digits);
  }
  MomentScanner after = in;
  if ((after.Take(".") || after.Take(",") || after.Take(":")) && after.at_digit()) {
    const std::string_view digits = after.Digits();
    time.tick = std::pow(10.0, -static_cast<double>(digits.size()));
    seconds += ValueOfDigits(digits) * time.tick;
    time.ticks = digits.size() > 1 && digits[0] == '0' ? NAN : ValueOfDigits(digits);
    if (fields == 2) time.cycle = 3600;  // Minutes and seconds, as spreadsheets show fine times.
    in = after;
  } else if (fields == 2) {
    seconds *= 60;
  } else {
    time.tick = 1;
  }
  after = in;
  while (after.Take(" ") || after.Take("\u202f")) {
  }
  const bool morning = after.Take("am") || after.Take("a.m.");
  if (morning || after.Take("pm") || after.Take("p.m.")) {
    seconds += ((morning ? 0 : 12) - (first == 12 ? 12 : 0)) * 3600;
    in = after;
  }
  time.seconds.fill(seconds - TakeZone(in));
  return time;
}

struct DateField {
  double value;
  std::size_t digits;  // 0 for the name of a month.
};

double DayOf(DateField year, DateField month, DateField day) {
  if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits == 0 ||
      day.digits > 2)
    return NAN;
  if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;  // As POSIX has it.
  return StartOfDay(year.value, month.value, day.value);
}

// Adds the date's seconds to each reading. Beside a time, it may lack its year.
bool AddDate(std::string_view text, Moment& moment) {
  constexpr DateField kLeapYear = {2000, 4};
  const bool timed = moment.tick > 0;
  std::array<DateField, 3> fields = {};
  std::size_t count = 0;
  bool named = false;
  for (MomentScanner in(text);;) {
    in.TakeAnyOf(" -/.,_");
    if (in.rest().empty()) break;
    if (in.Take("\u5e74") || in.Take("\u6708") || in.Take("\u65e5")) {  // Year, month and day.
      named = true;
      continue;
    }
    const std::string_view digits = in.Digits();
    const std::string_view word = digits.empty() ? in.Word() : "";
    if ((timed && word == "t") || PlaceAmong(kWeekdays, word) > 0) continue;
    const int month = PlaceAmong(kMonths, word);
    if (count == fields.size() || (digits.empty() && month == 0)) return false;
    named |= month > 0;
    fields[count++] = {month > 0 ? month : ValueOfDigits(digits), digits.size()};
  }
  if (count == 0) return timed;
  // Numbers with spaces or commas between them are just numbers.
  const bool dotted = text.find('.') != text.npos;
  const bool dashed = text.find_first_of("-/") != text.npos;
  if (!named && !timed && (dotted == dashed || text.find(',') != text.npos)) return false;

  const auto [a, b, c] = fields;
  std::array<double, Moment::kReadings> days = {NAN, NAN, NAN};
  if (count == 3) {
    days = {DayOf(a, b, c), DayOf(c, b, a), dotted && !named ? NAN : DayOf(c, a, b)};
  } else if (count == 2 && timed) {
    days = {NAN, DayOf(kLeapYear, b, a), DayOf(kLeapYear, a, b)};
  } else if (count == 2 && (named || dashed) && (a.digits == 4 || b.digits == 4)) {
    days[0] = a.digits == 4 ? DayOf(a, b, {1, 1}) : DayOf(b, a, {1, 1});
  }
  for (int i = 0; i < Moment::kReadings; ++i) moment.seconds[i] += days[i];
  moment.has_date = true;
  return !std::all_of(days.begin(), days.end(), [](double day) { return std::isnan(day); });
}

// Whether the text has this form from `start` on: 9 stands for a digit, and ? for one of `marks`.
bool HasForm(std::string_view text, std::size_t start, std::string_view form,
             std::string_view marks = "") {
  const auto fits = [&](char wanted, char c) {
    return wanted == '9'   ? c >= '0' && c <= '9'
           : wanted == '?' ? marks.find(c) != marks.npos
                           : c == wanted;
  };
  return text.size() >= start + form.size() &&
         std::equal(form.begin(), form.end(), text.substr(start).begin(), fits);
}

// Rewrites the stamps of file names and cameras with dashes in the date and colons in the time.
void Punctuate(std::string& text) {
  if (HasForm(text, 0, "99999999?9", "t_- ")) {
    if (HasForm(text, 9, "999999")) text.insert(13, ":").insert(11, ":");
    text.insert(6, "-").insert(4, "-");
  }
  if (HasForm(text, 0, "9999:99:99 ")) text[4] = text[7] = '-';
  if (HasForm(text, 10, "?99?99?99", "t_-. ") && text[13] == text[16] && text[13] != ' ') {
    if (HasForm(text, 19, "?9", text.substr(13, 1))) text[19] = '.';
    text[13] = text[16] = ':';
  }
}

// Takes the days of a duration, as in "2 days 10:00:07", and returns them in seconds.
double TakeElapsedDays(std::string& text) {
  MomentScanner in(text);
  const double days = ValueOfDigits(in.Digits());
  if (text.find(':') == text.npos || !(in.Take(" days") || in.Take(" day"))) return 0;
  text.erase(0, text.size() - in.rest().size());
  return days * kSecondsInADay;
}

}  // namespace

std::optional<Moment> ParseMoment(std::string_view cell) {
  if (cell.size() > kLongestMoment) return std::nullopt;
  if (cell.ends_with(" ->")) cell.remove_suffix(3);  // As Arduino's serial monitor has it.
  if (cell.starts_with('[') && cell.ends_with(']')) cell = cell.substr(1, cell.size() - 2);
  std::string text(cell);
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  Punctuate(text);
  const double elapsed = TakeElapsedDays(text);

  Moment moment;
  if (const std::size_t colon = text.find(':'); colon != text.npos && colon > 0) {
    const std::size_t start = text.find_last_not_of("0123456789", colon - 1) + 1;
    MomentScanner in(std::string_view{text}.substr(start));
    const std::optional<Moment> time = start < colon ? TakeTime(in) : std::nullopt;
    if (!time) return std::nullopt;
    moment = *time;
    for (double& seconds : moment.seconds) seconds += elapsed;
    text.replace(start, text.size() - in.rest().size() - start, " ");
  }
  const bool dated = AddDate(text, moment);
  // Some countries write 10.00.07, which may be a date too. Dots never put the month first, so that
  // reading is free.
  if (text.size() == 8 && moment.tick == 0 && HasForm(text, 0, "99.99.99")) {
    std::erase(text, '.');
    moment.rather_not = Moment::kReadings - 1;
    moment.seconds.back() = MomentOfNumber(ValueOfDigits(text)).seconds.back();
    if (std::isfinite(moment.seconds.back())) return moment;
  }
  return dated ? std::optional(moment) : std::nullopt;
}

Moment MomentOfNumber(double number) {
  const auto fields = [](double digits) {
    return std::array{std::floor(digits / 1e4), std::fmod(std::floor(digits / 100), 100),
                      std::fmod(digits, 100)};
  };
  const auto as_date = [&](double digits) {
    const auto [year, month, day] = fields(digits);
    return year >= 1900 ? StartOfDay(year, month, day) : NAN;
  };
  const auto as_time = [&](double digits) {
    const auto [hours, minutes, seconds] = fields(digits);
    const bool valid = digits >= 0 && hours <= 24 && minutes < 60 && seconds < 60;
    return valid ? 3600 * hours + 60 * minutes + seconds : NAN;
  };
  // The date has eight digits, and is followed by as many of the time's six as there are.
  const double day = number < 1e9 ? 1 : number < 1e11 ? 1e2 : number < 1e13 ? 1e4 : 1e6;
  const double dated =
      number < 1e6 ? as_date(100 * number + 1)
      : day == 1   ? as_date(number)
                 : as_date(std::floor(number / day)) + as_time(std::fmod(number, day) * 1e6 / day);
  return {.seconds = {number, dated, as_time(number)}, .tick = INFINITY};
}

std::optional<Moment> DateAlone(const Moment& moment) {
  if (moment.tick == 0) return moment;
  const auto [number, dated, unused] = moment.seconds;
  if (std::isfinite(moment.tick) || number < 1e7 || number >= 1e8 || std::isnan(dated))
    return std::nullopt;
  return Moment{.seconds = {dated, NAN, NAN}, .has_date = true};
}

}  // namespace rondo
