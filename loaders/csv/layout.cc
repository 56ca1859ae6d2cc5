// A file is some titles or export details, perhaps a header, perhaps a row of units, and then data.
// The aim is never to pass over a row of data, however damaged: such a row must get its error.

#include "loaders/csv/layout.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "loaders/csv/moment.h"

namespace rondo {
namespace {

// The head of a file is this many lines, or fewer if they are long.
constexpr std::size_t kHeadLines = 200;
constexpr std::size_t kHeadBytes = 1 << 17;
constexpr std::size_t kFewestHeadLines = 8;

Result<std::vector<Line>> ReadHead(ByteSource& text) {
  LineReader reader(text);
  std::vector<Line> head;
  std::size_t bytes = 0;
  while (head.size() < (bytes < kHeadBytes ? kHeadLines : kFewestHeadLines)) {
    Line line;
    RONDO_ASSIGN(const bool found, reader.Next(line));
    if (!found) break;
    if (line.blank()) continue;
    bytes += line.text.size();
    head.push_back(std::move(line));
  }
  return head;
}

// The separator that sets free the most numbers. A tie goes to the earlier candidate, so that
// "1,5;2,5" is two numbers.
char FindSeparator(const std::vector<Line>& head, char decimal_mark) {
  char best = ',';
  std::size_t best_score = 0;
  Record record;
  for (const char separator : {'\t', ';', ',', '|', ' '}) {
    std::size_t score = 0;
    for (const Line& line : head) {
      SplitLine(line, separator, record);
      // Decimal commas between commas are always in quotes.
      if (record.comment || (separator == decimal_mark && line.text.find('"') == line.text.npos)) {
        continue;
      }
      const std::size_t numbers = std::count_if(
          record.cells.begin(), record.cells.end(),
          [&](std::string_view cell) { return ParseNumber(cell, decimal_mark).has_value(); });
      // Spaces also occur inside cells, as in "class 1".
      if (separator == ' ' && numbers < 2) continue;
      score += 2 * numbers + (record.cells.size() > 1 ? 1 : 0);
    }
    if (score > best_score) {
      best = separator;
      best_score = score;
    }
  }
  return best;
}

// A number, or what people and spreadsheets write in place of one.
bool IsNumeric(std::string_view cell) {
  if (cell.empty()) return false;
  if (ParseNumber(cell, '.') || ParseNumber(cell, ',')) return true;
  return IsMissing(cell) || (cell.starts_with('#') && (cell.ends_with('!') || cell.ends_with('?')));
}

struct Row : Record {
  std::size_t filled = 0;          // Cells that are not empty.
  bool has_value = false;          // A value is a numeric cell or the name of a class.
  bool starts_with_value = false;  // Perhaps after dates and times.
};

std::vector<Row> SplitHead(const std::vector<Line>& head, char separator,
                           const ClassIndex& classes) {
  std::vector<Row> rows;
  for (const Line& line : head) {
    Row row;
    // A line that ends inside quotes still shows its cells so far.
    if (!SplitLine(line, separator, row)) row.cells.emplace_back("\"");
    if (row.blank()) continue;
    std::size_t stamps = 0;
    for (const std::string_view cell : row.cells) {
      if (cell.empty()) continue;
      ++row.filled;
      if (!row.has_value && !row.comment && (IsNumeric(cell) || classes.Find(cell))) {
        row.has_value = true;
        row.starts_with_value = row.filled == stamps + 1;
      }
      if (!row.has_value && ParseMoment(cell)) ++stamps;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

// The number of columns, not counting empty ones at the end. Zero if no row has a value.
std::size_t FindWidth(const std::vector<Row>& rows) {
  std::vector<std::size_t> counts;
  for (const Row& row : rows) {
    if (row.has_value) counts.push_back(row.cells.size());
  }
  if (counts.empty()) return 0;
  std::sort(counts.begin(), counts.end());
  std::size_t width = 0;
  for (const Row& row : rows) {
    if (!row.comment && row.cells.size() == counts[counts.size() / 2]) {
      width = std::max(width, row.extent());
    }
  }
  return width;
}

bool HoldsMoments(std::span<const Row> rows, std::size_t column) {
  bool found = false;
  for (const Row& row : rows) {
    if (row.comment || column >= row.cells.size() || IsMissing(row.cells[column])) continue;
    if (IsNumeric(row.cells[column])) return false;
    found = found || ParseMoment(row.cells[column]);
  }
  return found;
}

std::vector<ColumnKind> FindKinds(std::span<const Row> rows, std::size_t width,
                                  const ClassIndex& classes) {
  std::vector<ColumnKind> kinds(width, ColumnKind::kEmpty);
  for (const Row& row : rows) {
    for (std::size_t i = 0; !row.comment && i < std::min(width, row.cells.size()); ++i) {
      const std::string_view cell = row.cells[i];
      if (cell.empty() || kinds[i] > ColumnKind::kWhole) continue;
      const double value = ParseNumber(cell, 0).value_or(Number{}).value;
      if (value != std::trunc(value)) {
        kinds[i] = ColumnKind::kReal;
      } else if (kinds[i] != ColumnKind::kWhole) {
        const bool numeric = IsNumeric(cell);
        kinds[i] = !numeric && classes.Find(cell)                             ? ColumnKind::kClasses
                   : numeric || cell.find_first_of("0123456789") != cell.npos ? ColumnKind::kWhole
                                                                              : ColumnKind::kText;
      }
    }
  }
  for (std::size_t i = 0; i < width; ++i) {
    if (kinds[i] == ColumnKind::kWhole && HoldsMoments(rows, i)) kinds[i] = ColumnKind::kTime;
  }
  return kinds;
}

// Whether the row has a name, other than a number, that the options ask for.
bool HasWantedName(const Row& row, const CsvOptions& options) {
  const std::string& name = options.label_column.empty() && !options.columns.empty()
                                ? options.columns.front()
                                : options.label_column;
  if (name.empty() || IsNumeric(name)) return false;
  const std::string wanted = FoldName(name);
  return std::any_of(row.cells.begin(), row.cells.end(),
                     [&](std::string_view cell) { return FoldName(cell) == wanted; });
}

// The row that best names the columns: of equals the first, since units come below names.
const Row* FindTextHeader(std::span<const Row> rows, std::size_t width, const CsvOptions& options) {
  const Row* best = nullptr;
  std::size_t best_score = width / 2;
  for (const Row& row : rows) {
    if (row.has_value || row.cells.size() < width || row.extent() > width) continue;
    const bool unnamed_index = width > 1 && row.cells[0].empty() && row.filled + 1 == width;
    const std::size_t score =
        (unnamed_index ? width : row.filled) + (HasWantedName(row, options) ? width : 0);
    // Above a single column, only its wording tells a title from a name.
    const bool after_title =
        best != nullptr && (best->comment || (width == 1 && best->cells[0].find_first_of(" =") !=
                                                                std::string_view::npos));
    if (score > best_score || (score == best_score && after_title)) {
      best = &row;
      best_score = score;
    }
  }
  return best;
}

// Whether rows[0] is a header that numbers its columns, as pandas writes for an unnamed array.
Result<bool> IsNumberedHeader(std::span<const Row> rows) {
  std::size_t numbered = 0;
  for (const std::string_view cell : rows[0].cells) {
    if (cell == std::to_string(numbered)) {
      ++numbered;
    } else if (IsNumeric(cell)) {
      return false;
    }
  }
  if (numbered < 2 || rows.size() < 2) return false;
  const bool fractions_follow = std::all_of(rows.begin() + 1, rows.end(), [](const Row& row) {
    return row.comment ||
           std::any_of(row.cells.begin(), row.cells.end(), [](std::string_view cell) {
             return ParseNumber(cell, 0).value_or(Number{}).mark != 0;
           });
  });
  if (fractions_follow == (numbered > 2)) return fractions_follow;
  return InvalidFile(
      "line %zu counts 0, 1 ... and may be a header or data; set `header` to true or false",
      rows[0].line);
}

// Whether a row between the header and the data is one of units, or a comment.
bool IsAnnotation(const Row& row, const std::vector<ColumnKind>& kinds) {
  if (row.comment) return true;
  for (std::size_t i = 0; !row.has_value && i < std::min(kinds.size(), row.cells.size()); ++i) {
    const bool numbers = kinds[i] == ColumnKind::kWhole || kinds[i] == ColumnKind::kReal ||
                         (kinds[i] == ColumnKind::kTime && !ParseMoment(row.cells[i]));
    if (numbers && !row.cells[i].empty()) return true;
  }
  return false;
}

// Fills in all of `layout` but the separator.
Status FindTable(const std::vector<Row>& rows, const CsvOptions& options, const ClassIndex& classes,
                 Layout& layout) {
  const std::size_t width = FindWidth(rows);
  // Export details such as "rate,50" have a value too, but start with a word, and leave cells empty
  // or stand right above a full row of names.
  auto data = std::find_if(rows.begin(), rows.end(), [&](const Row& row) {
    const Row& next = &row == &rows.back() ? row : (&row)[1];
    const bool above_names = row.extent() != width && !next.has_value && next.filled == width;
    const bool detail =
        2 * row.filled <= width || (row.filled == 2 && row.cells.size() < width) || above_names;
    return row.starts_with_value || (row.has_value && !detail);
  });
  if (data == rows.end()) {
    return InvalidFile("found no row of numbers%s", !options.holds_targets ? ""
                                                    : options.classes.empty()
                                                        ? "; for class names, set `classes`"
                                                        : " or of names from `classes`");
  }

  const Row* header = nullptr;
  if (options.header == false) {
    data = rows.begin();
  } else {
    header = FindTextHeader({rows.begin(), data}, width, options);
    bool starts_with_header = HasWantedName(*data, options);
    if (!starts_with_header && (header == nullptr || header->comment)) {
      RONDO_ASSIGN(starts_with_header, options.header ? Result<bool>(header == nullptr)
                                                      : IsNumberedHeader({data, rows.end()}));
    }
    if (starts_with_header) header = &*data++;
  }
  layout.kinds = FindKinds({data, rows.end()}, width, classes);

  if (header != nullptr) {
    layout.names.assign(header->cells.begin(), header->cells.end());
    layout.names.resize(width);
    layout.has_worded_header = !header->has_value;
    data = std::find_if_not(rows.begin() + (header - rows.data()) + 1, data,
                            [&](const Row& row) { return IsAnnotation(row, layout.kinds); });
    if (header->has_value) layout.notes.push_back(Format("line %zu is the header", header->line));
  } else if (data != rows.begin()) {
    // Names that do not match the rows mean a wrong separator, such as a decimal comma.
    const Row& above = data[-1];
    if (!above.comment && !above.has_value && above.filled > 1 && above.cells.size() != width) {
      return InvalidFile("line %zu has %zu names, but the rows below it have %zu cells", above.line,
                         above.extent(), width);
    }
  }
  layout.first_data_line = data == rows.end() ? rows.back().line + 1 : data->line;

  std::string& skipped = layout.skipped;
  for (auto row = rows.begin(); row != data; ++row) {
    if (&*row == header || row->comment) continue;
    skipped += Format(skipped.empty() ? "%zu" : ", %zu", row->line);
  }
  if (!skipped.empty()) layout.notes.push_back("skipped as titles or units: line " + skipped);
  return {};
}

}  // namespace

std::string Layout::Describe(std::size_t column) const {
  const std::string number = Format("column %zu", column + 1);
  if (column >= names.size() || names[column].empty()) return number;
  return number + " (" + Quoted(names[column]) + ")";
}

Result<Layout> FindLayout(ByteSource& text, const CsvOptions& options, const ClassIndex& classes) {
  RONDO_ASSIGN(const std::vector<Line> head, ReadHead(text));
  if (head.empty()) return InvalidFile("the file is empty");
  Layout layout;
  layout.separator = FindSeparator(head, options.decimal_mark);
  RONDO_TRY(FindTable(SplitHead(head, layout.separator, classes), options, classes, layout));
  return layout;
}

}  // namespace rondo
