// What needs an operating system: paths, ONNX and threads. Link rondo::host.
//
// A file is written beside its path, synced and renamed, so a failure or a power cut leaves the
// old one whole.

#ifndef RONDO_HOST_H_
#define RONDO_HOST_H_

#include <memory>
#include <string>

#include "rondo/model.h"
#include "rondo/trainer.h"

namespace rondo {

// Reads a Circle, TFLite or ONNX file, which is recognised by its content.
Result<Model> LoadModel(const std::string& path, const LoadOptions& options = {});

// Writes the format that the path's extension names. Any model can become .circle, one read from
// Circle or TFLite .tflite, and one read from ONNX .onnx.
Status SaveModel(const Model& model, const std::string& path);

Status SaveCheckpoint(const Trainer& trainer, const std::string& path);
Status RestoreCheckpoint(Trainer& trainer, const std::string& path);

// For TrainerOptions::workers. The calling thread is one of the `threads`.
Result<std::unique_ptr<Workers>> MakeThreadPool(int threads);

}  // namespace rondo

#endif  // RONDO_HOST_H_
