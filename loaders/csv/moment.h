// A date, a time of day or both, as loggers and spreadsheets write them in a cell.

#ifndef RONDO_LOADERS_CSV_MOMENT_H_
#define RONDO_LOADERS_CSV_MOMENT_H_

#include <array>
#include <optional>
#include <string_view>

namespace rondo {

inline constexpr double kSecondsInADay = 86400;

struct Moment {
  // 01/02/03 can be read year first, day first or month first, and only other rows tell which.
  static constexpr int kReadings = 3;

  // In each reading, since 1970 or without a date since midnight. NaN if it cannot be read so.
  std::array<double, kReadings> seconds = {};
  bool has_date = false;
  double tick = 0;   // What the last digit of its time counts, in seconds. 0 without a time.
  double cycle = 0;  // Without a date, the seconds after which such times start again.
  // The digits behind the seconds, as a whole number. NaN if zeros pad them.
  double ticks = 0;
  int rather_not = -1;  // A reading to take only if the other rows leave no other.
};

// Takes "2024-03-01", "01.03.2024", "3/1/24", "1 Mar 2024", "2024-03", "10:00", "10:00:07,25",
// "10:00 PM", "07:12.5", "10.00.07", "20240301T100007", "2024-03-01_10-00-07" and "2 days
// 10:00:07", and a date with a time and a zone. Takes no number.
std::optional<Moment> ParseMoment(std::string_view text);

// A number in a column of times: as it is, as a date from 202403 to 20240301100007, or as a time
// like 100007.
Moment MomentOfNumber(double number);

// The moment as a date, if it is one without a time, or a number like 20240301.
std::optional<Moment> DateAlone(const Moment& moment);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_MOMENT_H_
