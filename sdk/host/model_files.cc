#include "sdk/host/model_files.h"

#include <filesystem>
#include <memory>
#include <string_view>

#include "base/error.h"
#include "loaders/circle/reader.h"
#include "loaders/circle/training_metadata.h"
#include "loaders/circle/write/writer.h"
#include "ops/registry.h"
#include "passes/canonical/fixed_axes.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/model_access.h"

#ifdef RONDO_ONNX
#include "loaders/onnx/reader.h"
#include "loaders/onnx/writer.h"
#endif

namespace rondo {
namespace {

// For the files that are most often mistaken for a model that can be loaded.
const char* AdviceOn(const Bytes& file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("\x89HDF") || text.starts_with("PK\x03\x04"))
    return "; if it is a Keras or PyTorch file, export it to TFLite or ONNX first";
  if (text.starts_with("version https://git-lfs"))
    return "; it is a Git LFS pointer, which 'git lfs pull' replaces with the file";
  return "";
}

Result<Graph> ReadAnyFormat(const Bytes& file, [[maybe_unused]] const std::string& folder,
                            [[maybe_unused]] const std::string& store,
                            [[maybe_unused]] const LoadOptions& options,
                            [[maybe_unused]] bool literally,
                            [[maybe_unused]] std::vector<Bytes>& external) {
  if (file.size() == 0) return InvalidFile("the file is empty");
  if (IsCircleOrTflite(file.view())) return ReadCircle(file);
#ifdef RONDO_ONNX
  if (LooksLikeOnnx(file.view()))
    return ReadOnnx(file, Float32Ops(),
                    {options.input_shapes, folder, literally, &external, store});
  return InvalidFile("not a Circle, TFLite or ONNX model%s", AdviceOn(file));
#else
  return InvalidFile("not a Circle or TFLite model, and this build leaves out ONNX (RONDO_ONNX)%s",
                     AdviceOn(file));
#endif
}

}  // namespace

Result<Model> DecodeModel(const Bytes& file, const std::string& folder, const LoadOptions& options,
                          const std::string& path) {
  const auto external = std::make_shared<std::vector<Bytes>>();
  std::error_code ignored;
  const std::string store = std::filesystem::is_symlink(path, ignored)
                                ? std::filesystem::canonical(path, ignored).parent_path().string()
                                : "";
  const auto read = [=](const LoadOptions& given, bool literally) {
    Result<Graph> graph = ReadAnyFormat(file, folder, store, given, literally, *external);
    if (graph.ok() && !path.empty()) graph->file.paths.insert(graph->file.paths.begin(), path);
    return graph;
  };
  RONDO_ASSIGN(Model model, ModelFromFile(file, read, options));
  std::vector<Bytes>& files = ModelAccess::ImplOfNew(model).files;
  files.insert(files.end(), external->begin(), external->end());
  return model;
}

Result<FileFormat> FormatFor(const Model& model, const std::string& path) {
  const std::string extension = ExtensionOf(path);
  if (extension == ".circle") return FileFormat::kCircle;
  const bool from_onnx = ModelAccess::GraphOf(model).file.format == FileFormat::kOnnx;
  const char* own = from_onnx ? ".onnx" : ".tflite";
  if (extension == own) return from_onnx ? FileFormat::kOnnx : FileFormat::kTflite;
  if (extension == ".onnx" || extension == ".tflite") {
    return Unsupported("%s: a model read from %s can be saved as %s or .circle, but not as %s%s",
                       path.c_str(), from_onnx ? "ONNX" : "Circle or TFLite", own,
                       extension.c_str(), from_onnx ? "; the .circle file converts to that" : "");
  }
  return InvalidArgument("cannot tell a format from the name '%s': end it in .circle or %s",
                         path.c_str(), own);
}

Result<std::vector<std::byte>> EncodeModel(const Model& model, FileFormat format,
                                           std::optional<Lowering> lowering) {
  if (format == FileFormat::kCircle && !lowering) return model.Save();
  Graph graph = ModelAccess::GraphOf(model);
  if (graph.file.assumes_ranks) FixAxes(graph);
#ifdef RONDO_ONNX
  if (format == FileFormat::kOnnx) {
    if (lowering == Lowering::kLoop) {
      return Unsupported(
          "recurrent ops become loops only in TFLite and Circle; lower them to unrolled or conv");
    }
    const auto fits = [](const Graph&, const Node& node) { return FitsOnnxCell(node); };
    RONDO_TRY(
        LowerRecurrent(graph, lowering.value_or(Lowering::kLoop), lowering ? nullptr : +fits));
    return WriteOnnx(graph);
  }
#endif
  // Ties what trains to the weights themselves, since lowering replaces the nodes that read them.
  RONDO_ASSIGN(const std::optional<TrainingMetadata> training, ReadTrainingMetadata(graph));
  if (training) SetTrainingMetadata(graph, *training);
  if (lowering.value_or(Lowering::kLoop) == Lowering::kLoop)
    RONDO_TRY(LowerScans(graph, Lowering::kLoop));
  const auto builtin = [links = Links(graph)](const Graph& shaped, const Node& node) {
    return IsBuiltinCell(shaped, links, node);
  };
  RONDO_TRY(
      LowerRecurrent(graph, lowering.value_or(Lowering::kLoop), lowering ? KeepsCell() : builtin));
  if (format == FileFormat::kCircle) return WriteCircle(graph);
  RONDO_TRY(LowerToStandardOps(graph));
  return WriteTflite(graph);
}

Result<ModelFile> ModelFile::Read(const std::string& path) {
  RONDO_ASSIGN(Bytes bytes, ReadFile(path));
  return ModelFile{path, std::move(bytes)};
}

Result<Model> ModelFile::Load(const LoadOptions& options) const {
  std::error_code ignored;
  const std::filesystem::path absolute = std::filesystem::absolute(path, ignored);
  Result<Model> model = DecodeModel(bytes, absolute.parent_path(), options, absolute);
  if (!model.ok()) return WithContext(model.status(), "%s", path.c_str());
  return model;
}

Result<Model> LoadModel(const std::string& path, const LoadOptions& options) {
  RONDO_ASSIGN(const ModelFile file, ModelFile::Read(path));
  return file.Load(options);
}

Result<Model> LoadModelBytes(std::span<const std::byte> file, const LoadOptions& options) {
  return DecodeModel(Bytes::Copy(file), "", options);
}

Result<std::vector<std::byte>> ModelBytes(const Model& model) {
  const std::vector<Bytes>& files = ModelAccess::ImplOf(model).files;
  if (files.size() == 1) return std::vector(files[0].view().begin(), files[0].view().end());
  if (ModelAccess::GraphOf(model).file.format == FileFormat::kOnnx) {
    Result<std::vector<std::byte>> onnx = EncodeModel(model, FileFormat::kOnnx);
    if (onnx.ok()) return onnx;
  }
  return model.Save();
}

std::vector<std::string> FilesOf(const Model& model) {
  return ModelAccess::GraphOf(model).file.paths;
}

Status SaveModel(const Model& model, const std::string& path) {
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, path));
  const Result<std::vector<std::byte>> bytes = EncodeModel(model, format);
  RONDO_TRY(WithContext(bytes.status(), "%s", path.c_str()));
  std::vector<std::string> external = FilesOf(model);
  if (!external.empty()) external.erase(external.begin());
  RONDO_ASSIGN(Destination file, Destination::Claim(path, external));
  return file.Replace(*bytes);
}

}  // namespace rondo
