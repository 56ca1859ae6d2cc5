// The inside of a Model, for the rest of the SDK and for the command.

#ifndef RONDO_SDK_MODEL_ACCESS_H_
#define RONDO_SDK_MODEL_ACCESS_H_

#include <functional>
#include <string_view>
#include <vector>

#include "engine/graph.h"
#include "rondo/buffer.h"
#include "rondo/model.h"

namespace rondo {

// A rewrite of a specialised graph. Models hold it by pointer, so that only the programs which
// fuse link it.
using InferencePass = Status (*)(Graph& graph);

// Loads a model's file again.
class ModelSource {
 public:
  virtual ~ModelSource() = default;
  // An ONNX graph is translated for the ranks that it has at the example's sizes. Where other sizes
  // give other ranks, the file has to be read again for them.
  virtual Result<Model> LoadAt(const std::vector<Shape>& input_shapes) const = 0;
  // With every real constant kept as a tensor, but for those that fusing absorbs.
  virtual Result<Model> LoadLiterally(bool fuse) const = 0;
};

struct Model::Impl {
  Graph graph;
  InferencePass optimize = nullptr;
  // A model that differs from its file has neither.
  std::shared_ptr<const ModelSource> source;
  std::vector<Bytes> files;  // Its own, then those of its external data.
  // The parameters that it has with fewer layers fused, if those are others: passes/fusion/forms.h.
  std::shared_ptr<const Graph> former;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> parameters;
};

struct ModelAccess {
  static const Graph& GraphOf(const Model& model) { return model.impl_->graph; }
  static InferencePass PassOf(const Model& model) { return model.impl_->optimize; }
  static const ModelSource* SourceOf(const Model& model) { return model.impl_->source.get(); }
  static const Model::Impl& ImplOf(const Model& model) { return *model.impl_; }
  static const auto& PointerOf(const Model& model) { return model.impl_; }
  // For a model that has just been made, and that nothing shares yet.
  static Model::Impl& ImplOfNew(Model& model) { return const_cast<Model::Impl&>(*model.impl_); }
  // Wraps a canonical graph whose shapes and parameters are known.
  static Model Wrap(Graph graph, InferencePass optimize);
};

// Compacts a runnable graph, infers its shapes, finds its parameters and wraps it.
Result<Model> FinishModel(Graph graph, InferencePass optimize);
// Does all that follows a loader, with the passes.
Result<Model> ModelFromLoaded(Graph graph, const LoadOptions& options);
// The same for what `read` gives, which the model can call again.
using FileReader = std::function<Result<Graph>(const LoadOptions& options, bool literally)>;
Result<Model> ModelFromFile(const Bytes& file, const FileReader& read, const LoadOptions& options);

TensorInfo InfoOf(const std::string& name, const Tensor& tensor);

// There is one shape per input or none, and each differs from the model's on dynamic axes only.
Status CheckInputShapes(const Graph& graph, std::span<const Shape> shapes);

// The buffer has the tensor's type, and `count` times its elements. `role` is "input" or the like.
Status CheckBuffer(const ConstBuffer& buffer, const char* role, const TensorInfo& info,
                   std::size_t count);

// The index of the parameter, which must have `size` elements.
Result<int> FindParameter(std::span<const TensorInfo> parameters, std::string_view name,
                          std::size_t size);

}  // namespace rondo

#endif  // RONDO_SDK_MODEL_ACCESS_H_
