// Takes each line for a date or a time, and all of them for the stamps of a log.

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "loaders/csv/cell.h"
#include "loaders/csv/csv.h"
#include "loaders/csv/moment.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {

Status TryDates(const Bytes& file) {
  std::string log = "time\ta\n";
  for (std::string_view rest(reinterpret_cast<const char*>(file.data()), file.size());
       !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    log.append(line).append("\t0.5\n");
    const std::optional<Moment> moment = ParseMoment(line);
    if (!moment) continue;
    Expect(!ParseNumber(line, 0), "no number is a date");
    Expect(std::any_of(moment->seconds.begin(), moment->seconds.end(),
                       [](double seconds) { return std::isfinite(seconds); }),
           "a date has a reading");
  }
  MemorySource source{Bytes(std::as_bytes(std::span(log)))};
  RONDO_ASSIGN(const CsvTable table, ReadCsv(source, {}));
  const std::vector<std::size_t>& rows = table.pauses.rows;
  Expect(std::adjacent_find(rows.begin(), rows.end(), std::greater_equal<>()) == rows.end() &&
             (rows.empty() || (rows[0] > 0 && std::cmp_less(rows.back(), table.values.shape[0]))),
         "pauses are between rows, and in order");
  return {};
}

}  // namespace rondo::fuzz
