// Loading with the passes. It is apart from model.cc so that LoadFused links none of them.

#include <algorithm>

#include "base/heap_guard.h"
#include "engine/analysis.h"
#include "engine/provenance.h"
#include "loaders/circle/reader.h"
#include "ops/registry.h"
#include "passes/canonical/narrow_weights.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/canonical/parameters.h"
#include "passes/fusion/dynamic_axes.h"
#include "passes/fusion/normalize.h"
#include "passes/inference/inference.h"
#include "passes/running/work_limits.h"
#include "passes/signature/declarations.h"
#include "passes/signature/signature.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

#if RONDO_CONVERSION
class FileSource final : public ModelSource {
 public:
  FileSource(FileReader read, LoadOptions options, bool follows_sizes)
      : read_(std::move(read)), options_(std::move(options)), follows_sizes_(follows_sizes) {}

  Result<Model> LoadAt(const std::vector<Shape>& input_shapes) const override {
    if (!follows_sizes_) return Unsupported("the file reads the same at all sizes");
    LoadOptions options = options_;
    options.input_shapes = input_shapes;
    return Load(options, /*literally=*/false);
  }
  Result<Model> LoadLiterally(bool fuse) const override {
    LoadOptions options = options_;
    options.fuse = fuse;
    return Load(options, /*literally=*/true);
  }

 private:
  Result<Model> Load(const LoadOptions& options, bool literally) const {
    RONDO_ASSIGN(Graph graph, read_(options, literally));
    return ModelFromLoaded(std::move(graph), options);
  }

  FileReader read_;
  LoadOptions options_;
  bool follows_sizes_;
};

// The model, with the names that its layers have when only the forms of the first release fuse.
Result<Model> WithLastingNames(const Model& model, Graph unfused) {
  fusion::Forms forms{.for_naming = true};
  RONDO_TRY(FuseForAllSizes(unfused, /*fuse=*/true, forms).status());
  RONDO_ASSIGN(const Model former, FinishModel(std::move(unfused), nullptr));
  Graph graph = ModelAccess::GraphOf(model);
  if (!KeepLayerNames(graph, ModelAccess::GraphOf(former))) return model;
  RONDO_TRY(FindParameters(graph));
  Model named = ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(model));
  ModelAccess::ImplOfNew(named).former = std::make_shared<Graph>(ModelAccess::GraphOf(former));
  return named;
}
#endif

Result<Model> ThroughThePasses(Graph graph, const LoadOptions& options) {
  RONDO_TRY(CheckInputShapes(graph, options.input_shapes));
  for (std::size_t i = 0; i < options.input_shapes.size(); ++i)
    graph.tensors[graph.main().inputs[i]].shape = options.input_shapes[i];
#if RONDO_CONVERSION
  IdentifyConstants(graph);
  RONDO_TRY(Normalize(graph));
  if (options.input_shapes.empty()) RONDO_TRY(GuessUnsettledAxes(graph, Float32Ops()));
  RONDO_TRY(CheckDeclaredWork(graph, Float32Ops()));
  Graph unfused = graph;
  fusion::Forms forms;
  RONDO_ASSIGN(const bool fused, FuseForAllSizes(graph, options.fuse, forms));
  RONDO_ASSIGN(Model model, FinishModel(std::move(graph), fused ? OptimizeForInference : nullptr));
  if (!forms.asked) return model;
  return WithLastingNames(model, std::move(unfused));
#else
  return FinishModel(std::move(graph), nullptr);
#endif
}

// For a model that nothing else holds yet.
Result<Model> WithSignature(Model model, std::string_view declarations) {
  Graph& graph = ModelAccess::ImplOfNew(model).graph;
  graph.file.signature = nullptr;
  if (!declarations.empty()) RONDO_TRY(Declare(graph, declarations));
  const std::optional<Graph> narrow = WithNarrowWeights(graph);
  RONDO_ASSIGN(Signature signature, SignatureOf(narrow ? *narrow : graph));
  graph.file.signature = std::make_shared<Signature>(std::move(signature));
#if RONDO_CONVERSION
  if (std::shared_ptr<const Graph>& former = ModelAccess::ImplOfNew(model).former) {
    Graph declared = *former;
    if (!declarations.empty()) RONDO_TRY(Declare(declared, declarations));
    declared.file.signature = graph.file.signature;
    former = std::make_shared<Graph>(std::move(declared));
  }
#endif
  return model;
}

}  // namespace

Result<Model> ModelFromLoaded(Graph graph, const LoadOptions& options) {
  RONDO_ASSIGN(Model model, ThroughThePasses(std::move(graph), options));
  return WithSignature(std::move(model), options.signature);
}

Result<Model> ModelFromFile(const Bytes& file, const FileReader& read, const LoadOptions& options) {
  RONDO_ASSIGN(Graph graph, read(options, /*literally=*/false));
  const auto is_dynamic = [&](TensorId id) { return graph.tensors[id].dynamic_axes != 0; };
  [[maybe_unused]] const bool follows_sizes =
      graph.file.format == FileFormat::kOnnx &&
      std::any_of(graph.main().inputs.begin(), graph.main().inputs.end(), is_dynamic);
  RONDO_ASSIGN(Model model, ModelFromLoaded(std::move(graph), options));
  ModelAccess::ImplOfNew(model).files.push_back(file);
#if RONDO_CONVERSION
  ModelAccess::ImplOfNew(model).source = std::make_shared<FileSource>(read, options, follows_sizes);
#endif
  return model;
}

Result<Model> Model::WithOptionalInputs(int count) const {
  if (count < 0 || count > std::ssize(optional_inputs())) {
    return InvalidArgument("cannot feed %d optional inputs: the model has %d", count,
                           static_cast<int>(optional_inputs().size()));
  }
  Graph graph = impl_->graph;
  RequireOptionalInputs(graph, count);
  RONDO_ASSIGN(Model model, FinishModel(std::move(graph), impl_->optimize));
  return WithSignature(std::move(model), "");
}

Result<Signature> Model::signature() const { return SignatureOf(impl_->graph); }

Result<Model> Model::Load(std::span<const std::byte> file, const LoadOptions& options) {
  return HeapGuard().Run([&] {
    const auto read = [file](const LoadOptions&, bool) { return ReadCircle(Bytes(file)); };
    return ModelFromFile(Bytes(file), read, options);
  });
}

}  // namespace rondo
