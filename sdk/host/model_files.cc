#include "sdk/host/model_files.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/error.h"
#include "loaders/circle/reader.h"
#include "ops/registry.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/model_access.h"

#ifdef RONDO_ONNX
#include "loaders/onnx/reader.h"
#endif

namespace rondo {
namespace {

Result<Graph> ReadAnyFormat(const Bytes& file, [[maybe_unused]] const std::string& folder,
                            [[maybe_unused]] const LoadOptions& options) {
  if (file.size() == 0) return InvalidFile("the file is empty");
  if (IsCircleOrTflite(file.view())) return ReadCircle(file);
#ifdef RONDO_ONNX
  if (LooksLikeOnnx(file.view()))
    return ReadOnnx(file, Float32Ops(), {options.input_shapes, folder});
  return InvalidFile("not a Circle, TFLite or ONNX model");
#else
  return InvalidFile("not a Circle or TFLite model, and this build leaves out ONNX (RONDO_ONNX)");
#endif
}

}  // namespace

Result<Model> DecodeModel(const Bytes& file, const std::string& folder,
                          const LoadOptions& options) {
  RONDO_ASSIGN(Graph graph, ReadAnyFormat(file, folder, options));
  return ModelFromLoaded(std::move(graph), options);
}

Result<FileFormat> FormatFor(const Model& /*model*/, const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::transform(extension.begin(), extension.end(), extension.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  if (extension == ".circle") return FileFormat::kCircle;
  return InvalidArgument("cannot tell a format from the name '%s': end it in .circle",
                         path.c_str());
}

Result<std::vector<std::byte>> EncodeModel(const Model& model, FileFormat /*format*/) {
  return model.Save();
}

Result<Model> LoadModel(const std::string& path, const LoadOptions& options) {
  RONDO_ASSIGN(const Bytes file, ReadFile(path));
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  Result<Model> model = DecodeModel(file, folder.empty() ? "." : folder.string(), options);
  if (!model.ok()) return WithContext(model.status(), "%s", path.c_str());
  return model;
}

Status SaveModel(const Model& model, const std::string& path) {
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, path));
  const Result<std::vector<std::byte>> bytes = EncodeModel(model, format);
  RONDO_TRY(WithContext(bytes.status(), "%s", path.c_str()));
  return ReplaceFile(path, *bytes);
}

}  // namespace rondo
