#include "loaders/csv/csv.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "loaders/csv/cell.h"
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
      : options_(options), classes_(classes), layout_(layout), selection_(selection) {}

  Status Add(const Record& record) {
    if (record.cells.size() < layout_.width() || record.extent() > layout_.width()) {
      return InvalidFile("line %zu has %zu cells, and the table has %zu columns", record.line,
                         record.cells.size(), layout_.width());
    }
    const std::size_t size = SizeOf(options_.type);
    RONDO_ASSIGN(std::span<std::byte> out, values_.Append(selection_.values.size() * size));
    for (const std::size_t column : selection_.values) {
      RONDO_TRY(ReadValue(record, column, options_.type, out.first(size)));
      out = out.subspan(size);
    }
    if (selection_.label) {
      RONDO_ASSIGN(out, labels_.Append(sizeof(float)));
      RONDO_TRY(ReadLabel(record, *selection_.label, out));
    }
    ++rows_;
    return {};
  }

  Result<CsvTable> Finish() {
    if (rows_ == 0) return InvalidFile("found no row of numbers");
    // Semicolons go with decimal commas, and other separators with points.
    const char usual_mark = layout_.separator == ';' ? ',' : '.';
    if (mark_ != 0 && mark_ != usual_mark && mark_is_doubtful_) {
      return InvalidFile(
          "%s may have three decimals or be in the thousands; say which mark is the decimal one "
          "with --decimal=point or --decimal=comma",
          first_marked_.c_str());
    }
    const auto columns = static_cast<std::int64_t>(selection_.values.size());
    CsvTable table{{options_.type, {rows_, columns}, values_.Finish()}, {}, layout_.notes};
    if (selection_.label) table.labels = {DType::kFloat32, {rows_}, labels_.Finish()};
    return table;
  }

 private:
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
                        ? "does not have the decimal mark that --decimal gives"
                        : "has thousands separators; give --decimal=point or --decimal=comma");
    }
    if (column == selection_.label) {
      return Refuse(record, column,
                    "is not a number; for class names, give the model's order with --classes");
    }
    return Refuse(record, column,
                  rows_ == 0 && options_.columns.empty() && !options_.lone_column_is_label
                      ? "is not a number; --columns chooses the columns to read"
                      : "is not a number");
  }

  Status ReadValue(const Record& record, std::size_t column, DType type, std::span<std::byte> out) {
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
                          "; if one sets off thousands, give --decimal=point or --decimal=comma");
      }
      mark_is_doubtful_ &= number->doubtful;
    }

    if (type == DType::kFloat32 && std::abs(number->value) <= FLT_MAX) {
      const auto value = static_cast<float>(number->value);
      std::memcpy(out.data(), &value, sizeof(value));
      return {};
    }
    const Array scalar{DType::kFloat64, {}, Bytes(std::as_bytes(std::span(&number->value, 1)))};
    if (ConvertElements(scalar, 0, type, out).ok()) return {};
    return Refuse(record, column, Format("does not fit %s", NameOf(type)));
  }

  Status ReadLabel(const Record& record, std::size_t column, std::span<std::byte> out) {
    const std::string_view cell = record.cells[column];
    float label = 0;
    if (const std::optional<int> index = classes_.Find(cell)) {
      label = static_cast<float>(*index);
      std::memcpy(out.data(), &label, sizeof(label));
    } else if (options_.classes.empty() || (!classes_.has_numbers() && ParseNumber(cell, 0))) {
      RONDO_TRY(ReadValue(record, column, DType::kFloat32, out));
      std::memcpy(&label, out.data(), sizeof(label));
    } else {
      return Refuse(record, column, "is not one of --classes: " + QuotedList(options_.classes));
    }
    const int count = options_.class_count;
    if (count == 0 ||
        (label >= 0 && label < static_cast<float>(count) && label == std::trunc(label))) {
      return {};
    }
    return Refuse(record, column,
                  Format("is not a class from 0 to %d; --classes can give the labels their order",
                         count - 1));
  }

  const CsvOptions& options_;
  const ClassIndex& classes_;
  const Layout& layout_;
  const Selection& selection_;
  GrowingBytes values_;
  GrowingBytes labels_;
  std::int64_t rows_ = 0;

  // A file has one decimal mark. It is in doubt while every number with it looks like 1,234.
  char mark_ = 0;
  bool mark_is_doubtful_ = true;
  std::string first_marked_;
};

}  // namespace

bool IsText(std::span<const std::byte> start) {
  constexpr std::size_t kBytesToSee = 4096;
  const std::string_view text(reinterpret_cast<const char*>(start.data()),
                              std::min(start.size(), kBytesToSee));
  return Utf16Encoding(text) != nullptr || std::none_of(text.begin(), text.end(), [](char c) {
           return static_cast<unsigned char>(c) < '\t';
         });
}

Result<CsvTable> ReadCsv(std::istream& file, const CsvOptions& options) {
  RONDO_ASSIGN(const ClassIndex classes, ClassIndex::Create(options.classes));
  LineReader reader(file);
  RONDO_ASSIGN(Layout layout, FindLayout(reader, options, classes));
  RONDO_ASSIGN(const Selection selection, SelectColumns(layout, options));

  TableBuilder builder(options, classes, layout, selection);
  Line line;
  Record record;
  while (true) {
    RONDO_ASSIGN(const bool found, ReadRecord(reader, layout.separator, line, record));
    if (!found) return builder.Finish();
    if (record.line >= layout.first_data_line && !record.comment) RONDO_TRY(builder.Add(record));
  }
}

std::vector<std::size_t> WindowStarts(std::size_t rows, const Array& labels, std::size_t steps,
                                      std::size_t stride) {
  const std::size_t label_bytes = rows == 0 ? 0 : labels.data.size() / rows;
  const auto same_label = [&](std::size_t a, std::size_t b) {
    const std::byte* data = labels.data.data();
    return label_bytes == 0 ||
           std::memcmp(data + a * label_bytes, data + b * label_bytes, label_bytes) == 0;
  };
  std::vector<std::size_t> starts;
  for (std::size_t begin = 0, end = 0; begin < rows; begin = end) {
    while (end < rows && same_label(begin, end)) ++end;
    for (std::size_t start = begin; start + steps <= end; start += stride) starts.push_back(start);
  }
  return starts;
}

}  // namespace rondo
