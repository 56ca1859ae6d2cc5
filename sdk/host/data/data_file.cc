#include "sdk/host/data/data_file.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"
#include "loaders/gzip/gzip.h"
#include "loaders/npy/npy.h"
#include "loaders/wav/wav.h"
#include "sdk/host/files.h"
#include "sdk/host/stable_file.h"

namespace rondo {
namespace {

// Any bytes can pass for headerless floats, so only the name can show that they are meant as such.
// They may start with what looks like the byte-order mark of UTF-16.
bool IsRaw(const std::string& path, std::span<const std::byte> start) {
  std::string extension = ExtensionOf(path);
  if (extension == ".gz") extension = ExtensionOf(path.substr(0, path.size() - extension.size()));
  return (extension == ".bin" || extension == ".raw" || extension == ".f32" ||
          extension == ".dat") &&
         !IsText(start.subspan(start.size() > 4 ? 1 : 0));
}

// Other formats that people bring, by how they start.
Status RefuseKnownFormats(std::span<const std::byte> start) {
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
      {"\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
      {"\x1f\x8b", "gzipped twice"},
      {"fLaC", "FLAC; convert it to WAV"},
      {"OggS", "Ogg; convert it to WAV"},
      {"NIST_1A", "NIST SPHERE; convert it to WAV"},
      {"\xff\xfb", "MP3; convert it to WAV"},
      {"\xff\xf3", "MP3; convert it to WAV"},
      {"ID3", "MP3, or another sound behind an ID3 tag; convert it to plain WAV"}};
  constexpr std::size_t kTarMagicAt = 257;
  const std::string_view text(reinterpret_cast<const char*>(start.data()), start.size());
  for (const auto& [magic, advice] : kFormats) {
    if (text.starts_with(magic)) return Unsupported("this is %s", advice);
  }
  if (text.substr(std::min(kTarMagicAt, text.size())).starts_with("ustar"))
    return Unsupported("this is a tar archive; unpack it");
  return {};
}

// A table is read from top to bottom. Anything else is read in any order, and so is held.
Result<std::shared_ptr<ByteSource>> Unpacked(std::shared_ptr<ByteSource> source) {
  constexpr std::size_t kMostUnpackedBytes = std::size_t{1} << 31;
  RONDO_ASSIGN(std::span<const std::byte> bytes,
               source->Read(0, std::min<std::size_t>(source->size(), 4)));
  if (!IsGzip(bytes)) return source;
  RONDO_ASSIGN(source, OpenGzip(source, kMostUnpackedBytes));
  RONDO_ASSIGN(bytes, source->Read(0, std::min(source->size(), kBytesThatTellText)));
  if (IsText(bytes) && !IsWav(bytes)) return source;
  RONDO_ASSIGN(bytes, source->Read(0, source->size()));
  return std::shared_ptr<ByteSource>(
      std::make_shared<MemorySource>(Bytes(bytes, std::move(source))));
}

Status DecodeDataFile(const std::shared_ptr<ByteSource>& stored, const CsvOptions& options,
                      const Reading& reading, DataFile& file) {
  RONDO_ASSIGN(const std::shared_ptr<ByteSource> source, Unpacked(stored));
  const std::size_t size = source->size();
  if (size == 0) return InvalidFile("the file is empty");
  RONDO_ASSIGN(const std::span<const std::byte> start,
               source->Read(0, std::min(size, kBytesThatTellText + 1)));
  if (IsNpy(start)) {
    RONDO_ASSIGN(file.values, OpenNpy(source));
    return {};
  }
  if (IsWav(start)) {
    const bool integers = options.type == DType::kInt16 || options.type == DType::kInt32;
    RONDO_ASSIGN(const Sound sound, OpenWav(source, integers && !options.quantized));
    if (sound.unclaimed_bytes > 0) {
      reading.notes.push_back(
          Format("%s: its last %zu bytes are not read, as its header does not count them",
                 file.path.c_str(), sound.unclaimed_bytes));
    }
    file.format = DataFormat::kWav;
    file.values = sound.samples;
    file.sound = {sound.sample_rate, file.values.rows(), file.values.size() / file.values.rows()};
    return {};
  }
  if (IsRaw(file.path, start)) {
    if (size % sizeof(float) != 0)
      return InvalidFile("its %zu bytes are not a whole number of float32 values", size);
    file.format = DataFormat::kRaw;
    file.values = {DType::kFloat32, {static_cast<std::int64_t>(size / sizeof(float))}, source, 0};
    return {};
  }
  if (!IsText(start)) {
    RONDO_TRY(RefuseKnownFormats(start));
    return InvalidFile(
        "this is neither a .npy file, a WAV file nor text (UTF-8, or UTF-16 with a byte-order "
        "mark); if it is float32 without a header, end its name in .bin");
  }
  RONDO_ASSIGN(CsvTable table, ReadCsv(*source, options));
  for (const std::string& note : table.notes) reading.notes.push_back(file.path + ": " + note);
  file.format = DataFormat::kCsv;
  file.values = StoredArray(table.values);
  file.labels = StoredArray(table.labels);
  file.names = std::move(table.names);
  file.left_out = std::move(table.left_out);
  file.skipped = std::move(table.skipped);
  file.gaps = std::move(table.gaps);
  file.pauses = std::move(table.pauses);
  return {};
}

Status ReadMemoryFile(const MemoryFile& given, const CsvOptions& options, const Reading& reading,
                      DataFile& file) {
  const auto source = std::make_shared<MemorySource>(Bytes(given.bytes));
  if (!given.type) return DecodeDataFile(source, options, reading, file);
  std::size_t bytes = SizeOf(*given.type);
  for (const std::int64_t dim : given.shape)
    bytes = SaturatingMultiply(bytes, static_cast<std::size_t>(dim));
  const auto is_negative = [](std::int64_t dim) { return dim < 0; };
  if (bytes != given.bytes.size() ||
      std::any_of(given.shape.begin(), given.shape.end(), is_negative)) {
    return InvalidArgument("its %zu bytes are not an array of %s%s", given.bytes.size(),
                           NameOf(*given.type), DimsToString(given.shape).c_str());
  }
  file.values = {*given.type, given.shape, source, 0};
  return {};
}

}  // namespace

Status DataFile::Refuse(const Elements& part, std::size_t index, const std::string& reason) const {
  const std::string position =
      format == DataFormat::kCsv
          ? Format("in data row %zu", index / (values.size() / values.rows()) + 1)
          : "at " + PositionOf(values.shape(), index);
  return InvalidArgument("%s: the value %g %s %s", path.c_str(), part[index], position.c_str(),
                         reason.c_str());
}

Status DataFile::CheckNumbers(bool allow_infinity) const {
  return values.ForEachPart([&](const Elements& part) {
    if (poll) RONDO_TRY(poll());
    for (std::size_t i = part.first, end = part.end(); i < end; ++i) {
      const double value = part[i];
      if ((std::isnan(value) && !may_miss) || (std::isinf(value) && !allow_infinity))
        return Refuse(part, i, "is not a finite number");
    }
    return Status();
  });
}

Status DataFile::RefuseGap(const Gap& gap, const std::string& reason) const {
  return InvalidFile("%s: line %zu is an empty row %s; fill it in, or delete it", path.c_str(),
                     gap.line, reason.c_str());
}

CsvOptions Reading::TableOptions() const {
  constexpr char kMarks[] = {0, '.', ','};
  return {.columns = options.columns,
          .label_column = options.label_column,
          .classes = options.classes,
          .max_gap = options.max_gap,
          .header = options.header,
          .decimal_mark = kMarks[static_cast<int>(options.decimal)]};
}

Result<DataFile> ReadDataFile(const std::string& path, const CsvOptions& options,
                              const Reading& reading) {
  DataFile file{.path = path, .poll = reading.options.poll, .may_miss = options.allow_missing};
  if (!(options.max_gap.value_or(0) >= 0)) return InvalidArgument("`max_gap` must be 0 or more");
  const std::vector<MemoryFile>& memory = reading.options.memory;
  const auto given = std::find_if(memory.begin(), memory.end(),
                                  [&](const MemoryFile& one) { return one.name == path; });
  if (given != memory.end()) {
    RONDO_TRY(WithContext(ReadMemoryFile(*given, options, reading, file), "%s", path.c_str()));
  } else {
    RONDO_ASSIGN(const std::shared_ptr<ByteSource> source, OpenStableFile(path));
    RONDO_TRY(WithContext(DecodeDataFile(source, options, reading, file), "%s", path.c_str()));
  }
  if (file.format != DataFormat::kCsv && !(options.columns.empty() && options.label_column.empty()))
    reading.notes.push_back(path + ": not a CSV file, so it is read whole, not by column");
  return file;
}

Status CheckGapsAgree(const DataFile& a, const DataFile& b) {
  const auto [in_a, in_b] =
      std::mismatch(a.gaps.begin(), a.gaps.end(), b.gaps.begin(), b.gaps.end(),
                    [](const Gap& one, const Gap& other) { return one.row == other.row; });
  if (in_a == a.gaps.end() && in_b == b.gaps.end()) return {};
  // Where one file has none and the counts agree, the other's can only be there for the eye.
  const bool are_rows = a.values.rows() == b.values.rows()
                            ? !a.gaps.empty() && !b.gaps.empty()
                            : a.values.rows() + a.gaps.size() == b.values.rows() + b.gaps.size();
  if (!are_rows) return {};
  const bool a_first = in_b == b.gaps.end() || (in_a != a.gaps.end() && in_a->row < in_b->row);
  return (a_first ? a : b)
      .RefuseGap(a_first ? *in_a : *in_b, "where " + (a_first ? b : a).path + " has values");
}

void SharePauses(DataFile& a, DataFile& b) {
  if (a.values.rows() != b.values.rows()) return;
  Pauses both{.newest_first = a.pauses.newest_first || b.pauses.newest_first,
              .has_times = a.pauses.has_times || b.pauses.has_times};
  std::set_union(a.pauses.rows.begin(), a.pauses.rows.end(), b.pauses.rows.begin(),
                 b.pauses.rows.end(), std::back_inserter(both.rows));
  a.pauses = b.pauses = both;
}

std::size_t SizeOfShape(std::span<const std::int64_t> shape) {
  std::size_t size = 1;
  for (const std::int64_t dim : shape) size *= dim;
  return size;
}

std::string CountOf(std::size_t count, const char* noun) {
  return Format("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

}  // namespace rondo
