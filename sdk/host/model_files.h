// The steps of LoadModel and SaveModel, for the calls that check a file before they write it.

#ifndef RONDO_SDK_HOST_MODEL_FILES_H_
#define RONDO_SDK_HOST_MODEL_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/graph.h"
#include "passes/lower/lower.h"
#include "rondo/model.h"

namespace rondo {

// Recognises the format by content. `folder` is where ONNX's external data may lie, and
// `path` where the file itself does.
Result<Model> DecodeModel(const Bytes& file, const std::string& folder, const LoadOptions& options,
                          const std::string& path = "");

// A file that is read once, as a pipe must be, and can be loaded in several ways.
struct ModelFile {
  static Result<ModelFile> Read(const std::string& path);
  Result<Model> Load(const LoadOptions& options) const;

  std::string path;
  Bytes bytes;
};

// The format that the path's extension names, if this model can be saved in it.
Result<FileFormat> FormatFor(const Model& model, const std::string& path);

// Without a `lowering`, only the recurrent ops that the format lacks are lowered.
Result<std::vector<std::byte>> EncodeModel(const Model& model, FileFormat format,
                                           std::optional<Lowering> lowering = std::nullopt);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_MODEL_FILES_H_
