// What needs an operating system: paths, ONNX and threads. Link rondo::host.
//
// Every file that Rondo writes goes through a Destination, and has its guarantees.

#ifndef RONDO_HOST_H_
#define RONDO_HOST_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

// Reads a Circle, TFLite or ONNX file, which is recognised by its content.
Result<Model> LoadModel(const std::string& path, const LoadOptions& options = {});

// The same from a file's bytes, which are copied. An ONNX file must hold all its data itself.
Result<Model> LoadModelBytes(std::span<const std::byte> file, const LoadOptions& options = {});
// What LoadModelBytes takes to give this model again, under the options that it was loaded with:
// its file as it was read, or if it has changed since, a new one of its own format or of Circle.
Result<std::vector<std::byte>> ModelBytes(const Model& model);

// The file that LoadModel read for this model, or for the one that it was made from, and then the
// files of its external data. Empty for a model that came from memory.
std::vector<std::string> FilesOf(const Model& model);

// Writes the format that the path's extension names. Any model can become .circle, one read from
// Circle or TFLite .tflite, and one read from ONNX .onnx. It may replace the model's own file, but
// not its external data.
Status SaveModel(const Model& model, const std::string& path);

// Replaces only a checkpoint or an empty file.
Status SaveCheckpoint(const Trainer& trainer, const std::string& path);
Status RestoreCheckpoint(Trainer& trainer, const std::string& path);

// The sole right to write a path, for as long as the object lives. Claim it before the work whose
// result it is to take.
//
// What is written gathers in ".NAME.partial" beside the file, and takes its place on Commit, so a
// failure or a power cut leaves the old file whole. The new one keeps its owner and permissions.
// Links are followed, also to a file that does not exist yet. A pipe, a device and an open
// descriptor such as /dev/stdout are not replaced, but written to at once.
class Destination final : public ByteSink {
 public:
  // Refuses a path that cannot be written, is read-only, or is claimed already by any process; and
  // one that leads, by any name or link, to one of the `others`: what the job reads, and its other
  // destinations. Empty names among those are ignored.
  static Result<Destination> Claim(const std::string& path,
                                   std::span<const std::string> others = {});

  Destination(Destination&& other) noexcept;
  Destination& operator=(Destination&& other) noexcept;
  // Drops what was not committed.
  ~Destination();

  const std::string& path() const;
  // Whether Commit would take the place of a file that has contents.
  bool replaces() const;

  Status Write(std::span<const std::byte> bytes) override;
  // Gets what was written onto the disk. To replace several files, sync all before committing any.
  Status Sync();
  // The claim stays, and a further Write starts the file's next contents.
  Status Commit();
  // Write, then Commit.
  Status Replace(std::span<const std::byte> bytes);
  // For a log: the first call replaces the file, and each later one adds to it in place.
  Status Append(std::span<const std::byte> bytes);

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Destination(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// For TrainerOptions::workers. The calling thread is one of the `threads`.
Result<std::unique_ptr<Workers>> MakeThreadPool(int threads);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_HOST_H_
