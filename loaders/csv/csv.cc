#include "loaders/csv/csv.h"

#include <iconv.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "loaders/csv/bookkeeping.h"
#include "loaders/csv/cell.h"
#include "loaders/csv/clock.h"
#include "loaders/csv/layout.h"
#include "loaders/csv/records.h"

namespace rondo {
namespace {

// Grows by realloc, which moves a large block by remapping its pages. A vector would need the old
// and the new block at once.
class GrowingBytes {
 public:
  Result<std::span<std::byte>> Append(std::size_t count) {
    if (size_ + count > capacity_) {
      capacity_ = size_ + size_ / 8 + count;
      void* grown = std::realloc(block_.get(), capacity_);
      if (grown == nullptr) return OutOfMemory("the numbers do not fit in memory; use a .npy file");
      static_cast<void>(block_.release());
      block_.reset(static_cast<std::byte*>(grown));
    }
    size_ += count;
    return std::span(block_.get() + size_ - count, count);
  }

  Bytes Finish() {
    const std::span<const std::byte> view(block_.get(), size_);
    return Bytes(view, std::move(block_));
  }

 private:
  std::unique_ptr<std::byte, void (*)(void*)> block_{nullptr, std::free};
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

// Turns the records of one file into numbers.
class TableBuilder {
 public:
  TableBuilder(const CsvOptions& options, const ClassIndex& classes, const Layout& layout,
               const Selection& selection)
      : options_(options),
        classes_(classes),
        layout_(layout),
        selection_(selection),
        trends_(TrendsToFollow(selection)),
        clock_(layout, selection, options) {}

  // Takes note of a line without values. A blank one is no row, unless the table has one column:
  // there it is how a spreadsheet saves an empty cell.
  void Skip(const Line& line, const Record& record) {
    const bool has_cells = record.cells.size() > 1 || !Trim(line.text).empty();
    if (rows_ == 0 || !(has_cells || one_column_)) return;
    if (!has_cells) ++blank_lines_;
    if (gap_line_ == 0) gap_line_ = line.number;
  }

  Status Add(const Record& record) {
    if (RepeatsHeader(record)) return {};
    if (record.cells.size() < layout_.width() || record.extent() > layout_.width()) {
      return InvalidFile("line %zu has %zu cells, and the table has %zu columns", record.line,
                         record.cells.size(), layout_.width());
    }
    const std::size_t size = SizeOf(options_.type);
    RONDO_ASSIGN(std::span<std::byte> out, values_.Append(selection_.values.size() * size));
    for (std::size_t i = 0; i < selection_.values.size(); ++i) {
      const std::size_t column = selection_.values[i];
      if (options_.allow_missing && IsMissing(record.cells[column])) {
        RONDO_TRY(Store(NAN, options_.type, out.subspan(i * size, size)));
        continue;
      }
      RONDO_ASSIGN(const double value,
                   ReadValue(record, column, options_.type, out.subspan(i * size, size)));
      if (i < trends_.size()) trends_[i].Add(value);
    }
    clock_.Add(record);
    if (selection_.label) {
      RONDO_ASSIGN(out, labels_.Append(sizeof(float)));
      RONDO_TRY(ReadLabel(record, *selection_.label, out));
    }
    if (gap_line_ != 0) gaps_.push_back({static_cast<std::size_t>(rows_), gap_line_});
    if (rows_ > 0) fewest_blank_lines_ = std::min(fewest_blank_lines_, blank_lines_);
    most_blank_lines_ = std::max(most_blank_lines_, blank_lines_);
    gap_line_ = blank_lines_ = 0;
    one_column_ = record.cells.size() == 1;
    ++rows_;
    return {};
  }

  Result<CsvTable> Finish() {
    if (rows_ == 0) return InvalidFile("found no row of numbers");
    // Semicolons go with decimal commas, and other separators with points.
    const char usual_mark = layout_.separator == ';' ? ',' : '.';
    if (mark_ != 0 && mark_ != usual_mark && mark_is_doubtful_) {
      return InvalidFile(
          "%s may have three decimals or be in the thousands; set `decimal` to point or comma",
          first_marked_.c_str());
    }
    RONDO_TRY(RefuseBookkeeping(layout_, selection_, trends_, options_));
    const auto columns = static_cast<std::int64_t>(selection_.values.size());
    CsvTable table{{options_.type, {rows_, columns}, values_.Finish()}};
    if (selection_.label) table.labels = {DType::kFloat32, {rows_}, labels_.Finish()};
    table.names = NamesOf(layout_, selection_);
    for (const std::size_t column : selection_.left_out)
      table.left_out.push_back(layout_.Describe(column));
    table.skipped = layout_.skipped;
    const bool evenly_spaced = fewest_blank_lines_ > 0 && fewest_blank_lines_ == most_blank_lines_;
    if (!evenly_spaced || rows_ == 2) table.gaps = std::move(gaps_);
    table.notes = layout_.notes;
    table.pauses = clock_.Finish(table.notes);
    return table;
  }

 private:
  // A logger writes it again when it restarts, and so does joining files.
  bool RepeatsHeader(const Record& record) const {
    return layout_.has_worded_header && record.cells.size() >= layout_.width() &&
           std::equal(layout_.names.begin(), layout_.names.end(), record.cells.begin());
  }

  static Status Store(double value, DType type, std::span<std::byte> out) {
    return ConvertElements({DType::kFloat64, {}, 0, std::as_bytes(std::span(&value, 1))}, type,
                           out);
  }

  std::string Locate(const Record& record, std::size_t column) const {
    const std::string_view cell = record.cells[column];
    return Format("line %zu, %s: %s", record.line, layout_.Describe(column).c_str(),
                  cell.empty() ? "the cell" : Quoted(cell).c_str());
  }

  Status Refuse(const Record& record, std::size_t column, const std::string& reason) const {
    return InvalidFile("%s %s", Locate(record, column).c_str(),
                       record.cells[column].empty() ? "is empty" : reason.c_str());
  }

  Status RefuseNonNumber(const Record& record, std::size_t column) const {
    const std::string_view cell = record.cells[column];
    if (ParseNumber(cell, '.') || ParseNumber(cell, ',')) {
      return Refuse(record, column,
                    options_.decimal_mark != 0
                        ? "does not have the decimal mark that `decimal` gives"
                        : "has thousands separators; set `decimal` to point or comma");
    }
    if (column == selection_.label) {
      return Refuse(record, column,
                    "is not a number; for class names, give the model's order in `classes`");
    }
    return Refuse(record, column,
                  rows_ == 0 && options_.columns.empty() && !options_.holds_targets
                      ? "is not a number; `columns` chooses the columns to read"
                      : "is not a number");
  }

  Result<double> ReadValue(const Record& record, std::size_t column, DType type,
                           std::span<std::byte> out) {
    const std::optional<Number> number = ParseNumber(record.cells[column], options_.decimal_mark);
    if (!number) return RefuseNonNumber(record, column);
    if (!std::isfinite(number->value)) return Refuse(record, column, "is not a finite number");

    if (number->mark != 0) {
      if (mark_ == 0) {
        mark_ = number->mark;
        first_marked_ = Locate(record, column);
      } else if (number->mark != mark_) {
        return Refuse(record, column,
                      "differs in its mark from " + first_marked_ +
                          "; if one sets off thousands, set `decimal` to point or comma");
      }
      mark_is_doubtful_ &= number->doubtful;
    }

    if (type == DType::kFloat32 && std::abs(number->value) <= FLT_MAX) {
      const auto value = static_cast<float>(number->value);
      std::memcpy(out.data(), &value, sizeof(value));
      return number->value;
    }
    if (Store(number->value, type, out).ok()) return number->value;
    return Refuse(record, column, Format("does not fit %s", NameOf(type)));
  }

  Status ReadLabel(const Record& record, std::size_t column, std::span<std::byte> out) {
    const std::string_view cell = record.cells[column];
    float label = 0;
    if (const std::optional<int> index = classes_.Find(cell)) {
      label = static_cast<float>(*index);
      std::memcpy(out.data(), &label, sizeof(label));
    } else if (const std::optional<Number> number =
                   options_.classes.empty() ? std::nullopt : ParseNumber(cell, 0);
               options_.classes.empty() ||
               (number && (!classes_.has_numbers() || number->value == -1))) {
      RONDO_TRY(ReadValue(record, column, DType::kFloat32, out).status());
      std::memcpy(&label, out.data(), sizeof(label));
    } else {
      return Refuse(record, column, "is not one of `classes`: " + QuotedList(options_.classes));
    }
    const int count = options_.class_count;
    if (count == 0 ||  // A label of -1 means that there is none.
        (label >= -1 && label < static_cast<float>(count) && label == std::trunc(label))) {
      return {};
    }
    return Refuse(record, column,
                  Format("is not a class from 0 to %d; `classes` can give the labels their order",
                         count - 1));
  }

  const CsvOptions& options_;
  const ClassIndex& classes_;
  const Layout& layout_;
  const Selection& selection_;
  GrowingBytes values_;
  GrowingBytes labels_;
  std::int64_t rows_ = 0;
  std::vector<Trend> trends_;
  LogClock clock_;

  std::vector<Gap> gaps_;
  bool one_column_ = false;
  std::size_t gap_line_ = 0;     // The first empty row since the last row of data, if any.
  std::size_t blank_lines_ = 0;  // Since that row.
  // Between two rows. They are equal in a file that is double-spaced, which has no gaps.
  std::size_t fewest_blank_lines_ = SIZE_MAX;
  std::size_t most_blank_lines_ = 0;

  // A file has one decimal mark. It is in doubt while every number with it looks like 1,234.
  char mark_ = 0;
  bool mark_is_doubtful_ = true;
  std::string first_marked_;
};

Result<CsvTable> ReadUtf8(ByteSource& text, const CsvOptions& options) {
  RONDO_ASSIGN(const ClassIndex classes, ClassIndex::Create(options.classes));
  RONDO_ASSIGN(Layout layout, FindLayout(text, options, classes));
  RONDO_ASSIGN(const Selection selection, SelectColumns(layout, options));

  TableBuilder builder(options, classes, layout, selection);
  LineReader reader(text);
  Line line;
  Record record;
  while (true) {
    RONDO_ASSIGN(const bool found, ReadRecord(reader, layout.separator, line, record));
    if (!found) return builder.Finish();
    if (record.line < layout.first_data_line || record.comment) continue;
    if (line.blank() || record.blank()) {
      builder.Skip(line, record);
    } else {
      RONDO_TRY(builder.Add(record));
    }
  }
}

bool HasUtf16Mark(std::span<const std::byte> start) {
  const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

Result<Bytes> DecodeUtf16(std::span<const std::byte> text) {
  const iconv_t decoder = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(decoder) == -1)
    return Unsupported("this system cannot decode UTF-16; save the file as UTF-8");
  std::vector<std::byte> utf8(text.size() / 2 * 3);
  char* in = const_cast<char*>(reinterpret_cast<const char*>(text.data()));
  char* out = reinterpret_cast<char*>(utf8.data());
  std::size_t in_left = text.size();
  std::size_t out_left = utf8.size();
  iconv(decoder, &in, &in_left, &out, &out_left);
  iconv_close(decoder);
  if (in_left > 0)
    return InvalidFile("the UTF-16 text is damaged or cut short at byte %zu",
                       text.size() - in_left);
  utf8.resize(utf8.size() - out_left);
  return Bytes::Own(std::move(utf8));
}

}  // namespace

bool IsText(std::span<const std::byte> start) {
  start = start.first(std::min(start.size(), kBytesThatTellText));
  // A logger that reserves its file's space leaves zeros behind the last line.
  std::size_t used = start.size();
  while (used > 0 && start[used - 1] == std::byte{0}) --used;
  if (used > 0 && start[used - 1] == std::byte{'\n'}) start = start.first(used);
  return HasUtf16Mark(start) ||
         std::none_of(start.begin(), start.end(), [](std::byte c) { return c < std::byte{'\t'}; });
}

Result<CsvTable> ReadCsv(ByteSource& file, const CsvOptions& options) {
  RONDO_ASSIGN(const std::span<const std::byte> start,
               file.Read(0, std::min<std::size_t>(file.size(), 2)));
  if (!HasUtf16Mark(start)) return ReadUtf8(file, options);
  RONDO_ASSIGN(const std::span<const std::byte> utf16, file.Read(0, file.size()));
  RONDO_ASSIGN(Bytes utf8, DecodeUtf16(utf16));
  MemorySource text(std::move(utf8));
  return ReadUtf8(text, options);
}

}  // namespace rondo
