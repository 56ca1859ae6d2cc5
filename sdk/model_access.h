// The inside of a Model, for the rest of the SDK and for the command.

#ifndef RONDO_SDK_MODEL_ACCESS_H_
#define RONDO_SDK_MODEL_ACCESS_H_

#include <string_view>
#include <vector>

#include "engine/graph.h"
#include "rondo/buffer.h"
#include "rondo/model.h"

namespace rondo {

// A rewrite of a specialised graph. Models hold it by pointer, so that only the programs which
// fuse link it.
using InferencePass = Status (*)(Graph& graph);

// An ONNX graph is translated for the ranks that it has at the example's sizes. Where other sizes
// give other ranks, the file has to be read again for them.
class ModelSource {
 public:
  virtual ~ModelSource() = default;
  virtual Result<Model> LoadAt(const std::vector<Shape>& input_shapes) const = 0;
};

struct Model::Impl {
  Graph graph;
  InferencePass optimize = nullptr;
  std::shared_ptr<const ModelSource> source;  // Null once the model differs from its file.
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> parameters;
};

struct ModelAccess {
  static const Graph& GraphOf(const Model& model) { return model.impl_->graph; }
  static InferencePass PassOf(const Model& model) { return model.impl_->optimize; }
  static const ModelSource* SourceOf(const Model& model) { return model.impl_->source.get(); }
  static Model WithSource(const Model& model, std::shared_ptr<const ModelSource> source) {
    auto impl = std::make_shared<Model::Impl>(*model.impl_);
    impl->source = std::move(source);
    return Model(std::move(impl));
  }
  // Wraps a canonical graph whose shapes and parameters are known.
  static Model Wrap(Graph graph, InferencePass optimize);
};

// Compacts a runnable graph, infers its shapes, finds its parameters and wraps it.
Result<Model> FinishModel(Graph graph, InferencePass optimize);
// Does all that follows a loader, with the passes.
Result<Model> ModelFromLoaded(Graph graph, const LoadOptions& options);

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
