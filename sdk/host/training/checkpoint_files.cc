#include "sdk/host/training/checkpoint_files.h"

#include <filesystem>

#include "base/error.h"
#include "sdk/host/files.h"
#include "sdk/training/checkpoint.h"

namespace rondo {
namespace {

// The checkpoint that committing would replace, or no bytes.
Result<Bytes> ReplacedCheckpoint(const Destination& file) {
  if (!file.replaces()) return Bytes();
  RONDO_ASSIGN(Bytes old, MapFile(file.path()));
  if (StartsLikeCheckpoint(old.view())) return old;
  return InvalidArgument(
      "%s: not a Rondo checkpoint, so it is not replaced; delete it or name another file",
      file.path().c_str());
}

}  // namespace

Status CheckNoWorkIsLost(const Destination& file) {
  RONDO_ASSIGN(const Bytes old, ReplacedCheckpoint(file));
  const Result<CheckpointSummary> summary = SummarizeCheckpoint(old.view());
  if (old.size() == 0 || (summary.ok() && summary->finished)) return {};
  return InvalidArgument(
      "%s holds a run that has not finished, so it is not replaced; set `resume` to go on with "
      "that run, or delete the file to start a new one",
      file.path().c_str());
}

Status ResumeFrom(const Destination& file, Trainer& trainer, std::uint64_t data_id,
                  const LazyId& version1_id) {
  const char* const path = file.path().c_str();
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return {};
  RONDO_ASSIGN(Bytes bytes, ReadFile(path));
  if (const Result<CheckpointSummary> summary = SummarizeCheckpoint(bytes.view());
      summary.ok() && summary->version == 1) {
    RONDO_ASSIGN(const std::uint64_t old_id, version1_id());
    std::vector<std::byte> copy(bytes.view().begin(), bytes.view().end());
    if (summary->data_id == old_id) RONDO_TRY(SetDataId(copy, data_id));
    bytes = Bytes::Own(std::move(copy));
  }
  const Status status = trainer.RestoreCheckpoint(bytes.view());
  if (status.code() != StatusCode::kInvalidArgument) return WithContext(status, "%s", path);
  return InvalidArgument("%s: %s; to start a new run, delete it or name another file", path,
                         status.message());
}

Status WriteCheckpoint(const Trainer& trainer, Destination& file) {
  RONDO_TRY(trainer.SaveCheckpoint(file));
  return file.Commit();
}

Result<std::string> WriteSpareCheckpoint(const Trainer& trainer, const std::string& output) {
  // Another run may have claimed a name that it has not written yet, so a refusal is not the end.
  constexpr int kMaxRefusals = 16;
  Status refusal;
  for (int number = 1, refusals = 0; refusals < kMaxRefusals; ++number) {
    const std::string path = output + (number > 1 ? Format(".%d", number) : "") + ".checkpoint";
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) continue;
    Result<Destination> file = Destination::Claim(path);
    if (file.ok()) {
      RONDO_TRY(WriteCheckpoint(trainer, *file));
      return path;
    }
    if (refusals++ == 0) refusal = file.status();
  }
  return refusal;
}

Status AmendCheckpoint(Destination& file,
                       const std::function<Status(std::span<std::byte>)>& amend) {
  RONDO_ASSIGN(const Bytes old, ReplacedCheckpoint(file));
  if (old.size() == 0) return {};
  std::vector<std::byte> bytes(old.view().begin(), old.view().end());
  RONDO_TRY(amend(bytes));
  return file.Replace(bytes);
}

Status SaveCheckpoint(const Trainer& trainer, const std::string& path) {
  RONDO_ASSIGN(Destination file, Destination::Claim(path));
  RONDO_TRY(ReplacedCheckpoint(file).status());
  return WriteCheckpoint(trainer, file);
}

Status RestoreCheckpoint(Trainer& trainer, const std::string& path) {
  RONDO_ASSIGN(const Bytes file, ReadFile(path));
  return WithContext(trainer.RestoreCheckpoint(file.view()), "%s", path.c_str());
}

}  // namespace rondo
