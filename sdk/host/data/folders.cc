#include "sdk/host/data/folders.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "loaders/csv/cell.h"
#include "ops/common/element.h"
#include "sdk/host/data/call_samples.h"
#include "sdk/host/data/sounds.h"
#include "sdk/host/files.h"

namespace rondo {
namespace {

namespace fs = std::filesystem;

// The samples of many files, back to back.
class JoinedSamples final : public ByteSource {
 public:
  JoinedSamples(std::vector<Samples> parts, DType type) : parts_(std::move(parts)), type_(type) {
    std::size_t end = 0;
    for (const Samples& part : parts_)
      ends_.push_back(end += part.size * part.shape.size() * SizeOf(type));
  }

  std::size_t size() const override { return ends_.back(); }

  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    held_.resize(count);
    for (std::span<std::byte> out = held_; !out.empty();) {
      const std::size_t i = std::upper_bound(ends_.begin(), ends_.end(), offset) - ends_.begin();
      const std::size_t taken = std::min(out.size(), ends_[i] - offset);
      RONDO_TRY(parts_[i].Read((offset - (i == 0 ? 0 : ends_[i - 1])) / SizeOf(type_),
                               {.type = type_}, out.first(taken)));
      offset += taken;
      out = out.subspan(taken);
    }
    return std::span<const std::byte>(held_);
  }

 private:
  std::vector<Samples> parts_;
  DType type_;
  std::vector<std::size_t> ends_;
  std::vector<std::byte> held_;
};

// What systems and tools leave in folders, and sets such as Speech Commands' _background_noise_.
bool IsSetAside(const std::string& name, bool folder) {
  return name.starts_with('.') || name == "Thumbs.db" || name == "desktop.ini" ||
         name == "Icon\r" || (folder && (name == "__MACOSX" || name == "_background_noise_"));
}

bool IsDocument(const fs::path& path) {
  const std::string stem = FoldName(path.stem().string());
  const auto is_named = [&](std::string_view name) {
    return stem == name || (stem.starts_with(name) && !path.has_extension());
  };
  return is_named("readme") || is_named("license") || is_named("licence") ||
         ExtensionOf(path.string()) == ".md";
}

// Such as take.json or take.wav.asd beside take.wav: notes that a tool keeps on a recording.
bool IsSidecar(const fs::path& file, const std::set<fs::path>& files) {
  constexpr const char* kRecordings[] = {".wav", ".WAV", ".npy", ".csv", ".CSV", ".tsv"};
  const auto is_recording = [&](const fs::path& path) {
    return files.contains(path) && std::ranges::count(kRecordings, path.extension()) > 0;
  };
  const fs::path stem = file.parent_path() / file.stem();
  const std::string ending = ExtensionOf(file.string());
  const bool rotated = ending.size() > 1 && ending.find_first_not_of(".0123456789") == ending.npos;
  return !is_recording(file) && ending != ".gz" && !rotated &&
         (is_recording(stem) || std::ranges::any_of(kRecordings, [&](const char* extension) {
            return is_recording(fs::path(stem) += extension);
          }));
}

// The files under each sub-folder, and under "" those beside the sub-folders.
using Listing = std::map<std::string, std::set<fs::path>>;

Result<Listing> ListFolder(const fs::path& root) {
  Listing listing;
  std::error_code error;
  fs::recursive_directory_iterator entry(root, fs::directory_options::follow_directory_symlink,
                                         error);
  fs::path at = root;
  for (std::string top; !error && entry != end(entry); entry.increment(error)) {
    at = entry->path();
    std::error_code unknown;  // Opening it will tell.
    const bool folder = entry->is_directory(unknown);
    if (IsSetAside(at.filename().string(), folder)) {
      entry.disable_recursion_pending();
      continue;
    }
    if (entry.depth() == 0) top = folder ? at.filename().string() : "";
    if (entry.depth() > kDeepestFolder)
      return InvalidArgument("%s: the folders are nested more than %d deep", at.c_str(),
                             kDeepestFolder);
    if (folder || IsDocument(at)) continue;
    if (entry->is_other(unknown)) return InvalidArgument("%s is no regular file", at.c_str());
    listing[top].insert(at);
  }
  if (error) return IoError("cannot list '%s': %s", at.c_str(), error.message().c_str());
  if (listing.empty()) return InvalidArgument("%s: the folder has no data files", root.c_str());
  return listing;
}

// A model does not name its classes, so only `classes` can order names.
Result<float> LabelOfFolder(const std::string& name, const Listing& listing,
                            const ClassIndex& classes, const CsvOptions& options) {
  if (const std::optional<int> index = classes.Find(name)) return static_cast<float>(*index);
  if (!options.classes.empty()) {
    return InvalidArgument("the folder %s is not one of `classes`: %s", Quoted(name).c_str(),
                           QuotedList(options.classes).c_str());
  }
  const double index = ParseNumber(name, 0).value_or(Number{NAN}).value;
  const double count = options.class_count > 0 ? options.class_count : 1 << 24;
  if (index >= 0 && index < count && index == std::trunc(index)) return static_cast<float>(index);
  std::vector<std::string> names;
  for (const auto& folder : listing) names.push_back(folder.first);
  return InvalidArgument("its folders are %s; give the model's classes, in its order, in `classes`",
                         QuotedList(names).c_str());
}

// A log that is shorter than a window has no samples. If the model takes any number of steps, it is
// one.
Result<Samples> ReadRecording(const std::string& path, SampleSpec spec, const CsvOptions& options,
                              const Reading& reading) {
  RONDO_ASSIGN(DataFile file, ReadDataFile(path, options, reading));
  RONDO_TRY(file.CheckNumbers(/*allow_infinity=*/false));
  spec = spec.Facing(file, reading);
  if (file.sound) RONDO_TRY(FitSound(file, spec, reading));
  if (!reading.state && spec.LeavesStepsOpen(file, reading)) {
    RONDO_ASSIGN(spec, spec.Spanning(file));
  }
  RONDO_ASSIGN(Samples samples, reading.state
                                    ? FindCallSamples(std::move(file), spec, reading, nullptr)
                                    : FindSamples(std::move(file), spec, reading));
  if (samples.steps > samples.file.values.rows()) {
    reading.notes.push_back(Format("%s: passed over, as it is shorter than a window of %zu rows",
                                   path.c_str(), samples.steps));
    samples.size = 0;
  } else if (samples.steps > 0) {
    RONDO_TRY(CutWindows(samples, StoredArray(), reading));
  }
  return samples;
}

// A note that many files have, perhaps with other figures, is given once.
void SummariseNotes(const std::vector<std::string>& all, std::vector<std::string>& notes) {
  constexpr std::size_t kMostKinds = 8;
  std::map<std::string, std::pair<const std::string*, std::size_t>> kinds;
  for (const std::string& note : all) {
    std::string kind = note.substr(note.find(": "));
    std::erase_if(kind, [](char c) { return (c >= '0' && c <= '9') || c == 's'; });
    if (kinds.size() < kMostKinds || kinds.contains(kind))
      ++kinds.try_emplace(kind, &note, 0).first->second.second;
  }
  for (const auto& kind : kinds) {
    const auto [note, count] = kind.second;
    notes.push_back(*note + (count == 1 ? "" : "; likewise in " + CountOf(count - 1, "more file")));
  }
}

}  // namespace

bool IsFolder(const std::string& path, const Reading& reading) {
  const std::vector<MemoryFile>& memory = reading.options.memory;
  std::error_code ignored;
  return std::none_of(memory.begin(), memory.end(),
                      [&](const MemoryFile& one) { return one.name == path; }) &&
         fs::is_directory(path, ignored);
}

Result<DataFile> ReadFolder(const std::string& path, const SampleSpec& spec, CsvOptions options,
                            const Reading& reading, bool labelled) {
  if (reading.stream)
    return InvalidArgument("%s: a stream is one recording, so it takes a file and no folder",
                           path.c_str());
  if (!options.label_column.empty())
    return InvalidArgument("%s: a folder's labels are its sub-folders, not a `label_column`",
                           path.c_str());
  RONDO_ASSIGN(Listing listing, ListFolder(path));
  if (const auto loose = listing.find("");
      loose != listing.end() && (labelled || listing.size() > 1)) {
    if (listing.size() == 1)
      return InvalidArgument("%s: its files have no class; put them in a folder per class",
                             path.c_str());
    reading.notes.push_back(Format("%s: passed over %s beside the class folders, such as %s",
                                   path.c_str(), CountOf(loose->second.size(), "file").c_str(),
                                   Quoted(loose->second.begin()->filename().string()).c_str()));
    listing.erase(loose);
  }
  RONDO_ASSIGN(const ClassIndex classes, ClassIndex::Create(options.classes));

  std::vector<std::string> notes;
  const Reading quiet{reading.options, false, notes, reading.state, reading.calls};
  std::vector<Samples> parts;
  std::vector<float> labels;
  for (const auto& [name, files] : listing) {
    const Result<float> label =
        labelled ? LabelOfFolder(name, listing, classes, options) : Result<float>(0);
    RONDO_TRY(WithContext(label.status(), "%s", path.c_str()));
    for (const fs::path& file : files) {
      if (IsSidecar(file, files)) {
        notes.push_back(file.string() + ": passed over, as it goes with a recording of that name");
        continue;
      }
      RONDO_ASSIGN(parts.emplace_back(), ReadRecording(file.string(), spec, options, quiet));
      const Samples &first = parts.front(), &last = parts.back();
      RONDO_TRY(CheckRatesAgree(last.file, first.file));
      if (last.shape != first.shape ||
          IsFloating(last.file.values.type()) != IsFloating(first.file.values.type())) {
        return InvalidArgument(
            "%s has samples of %s%s, but %s of %s%s%s", last.file.path.c_str(),
            NameOf(last.file.values.type()), last.shape.ToString().c_str(), first.file.path.c_str(),
            NameOf(first.file.values.type()), first.shape.ToString().c_str(),
            last.steps != first.steps ? "; `input_shape` gives all one window" : "");
      }
      if (options.same_as.values.empty()) options.same_as = last.file.names;
      labels.resize(labels.size() + last.size, *label);
    }
  }
  if (labels.empty()) {
    return InvalidArgument("%s: the model's window is %zu steps, and no file is so long",
                           path.c_str(), parts[0].steps);
  }
  SummariseNotes(notes, reading.notes);
  reading.notes.push_back(Format("%s: %s from %s", path.c_str(),
                                 CountOf(labels.size(), "sample").c_str(),
                                 CountOf(parts.size(), "file").c_str()));

  const auto count = static_cast<std::int64_t>(labels.size());
  std::vector<std::int64_t> shape(parts[0].shape.begin(), parts[0].shape.end());
  shape.insert(shape.begin(), count);
  const DType type = IsFloating(parts[0].file.values.type()) ? DType::kFloat32 : options.type;
  DataFile folder{.path = path,
                  .names = options.same_as,
                  .poll = reading.options.poll,
                  .sound = parts[0].file.sound,
                  .is_folder = true,
                  .may_miss = options.allow_missing};
  folder.values = {type, std::move(shape), std::make_shared<JoinedSamples>(std::move(parts), type),
                   0};
  if (labelled)
    folder.labels =
        StoredArray(Array{DType::kFloat32, {count}, Bytes::Copy(std::as_bytes(std::span(labels)))});
  return folder;
}

}  // namespace rondo
