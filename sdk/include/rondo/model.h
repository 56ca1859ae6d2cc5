// A loaded model: its graph and its weights.

#ifndef RONDO_MODEL_H_
#define RONDO_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/shape.h"
#include "rondo/signature.h"
#include "rondo/status.h"

namespace rondo {
struct ModelAccess;  // Internal, and so not exported.
}  // namespace rondo

#pragma GCC visibility push(default)

namespace rondo {

struct TensorInfo {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
  // A bit per axis that takes other sizes too. `shape` has the size that is used by default.
  std::uint8_t dynamic_axes = 0;
  // For a quantised tensor, real = scale * (code - zero_point). Otherwise the scale is 0.
  float scale = 0;
  int zero_point = 0;
};

struct LoadOptions {
  // Whether to fuse loops and other spelled-out layers. The results agree either way.
  bool fuse = true;
  // Default sizes for dynamic axes: one shape per input, or none.
  std::vector<Shape> input_shapes;
  // Overrides parts of the signature, as in "x.batch=1,x.time=0,h.state=next_h". A port is its name
  // or its position (in0, out1), and "none" may stand for an axis or a partner.
  std::string signature;
};

// Immutable, cheap to copy, and safe to share between threads. Runners and trainers keep what they
// need of it. rondo/host.h loads files by path, ONNX among them.
class Model {
 public:
  // Reads a Circle or TFLite file. Weights are not copied, so `file` may be in flash, and must
  // outlive the model and everything made from it.
  static Result<Model> Load(std::span<const std::byte> file, const LoadOptions& options = {});
  // The same without any pass, for a file that Rondo has saved. A program that calls only this one
  // links none of the fusion code.
  static Result<Model> LoadFused(std::span<const std::byte> file);

  // The bytes of a Circle file.
  Result<std::vector<std::byte>> Save() const;

  std::span<const TensorInfo> inputs() const;
  std::span<const TensorInfo> outputs() const;
  // Load has inferred it. After LoadFused each call does, and can fail.
  Result<Signature> signature() const;
  // The inputs that the file gives a default, which they have unless they are fed.
  std::span<const TensorInfo> optional_inputs() const;
  // The model in which the first `count` of those are ordinary inputs, after the others.
  Result<Model> WithOptionalInputs(int count) const;
  // What training can change, in execution order, with names such as "gru_0/input_weights".
  std::span<const TensorInfo> parameters() const;
  // `values` has the parameter's size. One that is stored in a narrower type is widened. A
  // build that fuses also takes the name of a tensor of the file, and gives the file's layout.
  Status ReadParameter(std::string_view name, std::span<float> values) const;

 private:
  friend struct ModelAccess;
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Model(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_MODEL_H_
