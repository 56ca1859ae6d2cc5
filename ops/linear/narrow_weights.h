// Weights that an op reads as the file stores them, in float16 or int8, while it computes in reals.
// Only specialised graphs hand an op such an input (passes/canonical/narrow_weights.h).

#ifndef RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_
#define RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_

#include "engine/op.h"
#include "kernels/narrow/matmul.h"

#ifndef RONDO_QUANTIZED
#define RONDO_QUANTIZED 1
#endif

namespace rondo {

inline constexpr bool kHasNarrowKernels = RONDO_QUANTIZED;

// Whether the kernels take the tensor: a constant of float16, or of int8 without zero points and
// with one scale in all or one per index of its first axis.
bool IsNarrowWeights(const Tensor& tensor);

// For a shape rule: the input is float32 or such weights.
inline Status ExpectWeights(const NodeView& node, int index) {
  if constexpr (kHasNarrowKernels) {
    if (IsNarrowWeights(node.input(index))) return {};
  }
  return node.ExpectType(index, DType::kFloat32);
}

// Some rows of an op's weights w, whose later axes count as one. It is empty for real weights, and
// in a build without the kernels it always is, so that the code behind it is dropped.
class NarrowWeights {
 public:
  // For rows [first, first + count) of input `index`.
  template <class T>
  static NarrowWeights Plan(PrepareContext& context, int index, int first, int count) {
    if constexpr (kHasNarrowKernels) {
      if (!IsReal(context.input(index).type))
        return {context, index, first, count, std::is_same_v<T, float>};
    }
    return {};
  }
  NarrowWeights() = default;

  explicit operator bool() const { return kHasNarrowKernels && input_ >= 0; }

  // For the op's Pack.
  void Fill(Frame& frame) const {
    if constexpr (kHasNarrowKernels) {
      if (packed_ >= 0) kernels::PackNarrow(MatrixIn(frame), frame.buffer<std::byte>(packed_));
    }
  }

  // c = addend + a w^T, over the whole depth or none of it. The product's `b` is not read.
  template <class T>
  void Apply(const Frame& frame, const kernels::Product<T>& product) const {
    if constexpr (kHasNarrowKernels) {
      if (product.depth == 0) return kernels::MatMul(product);
      if constexpr (std::is_same_v<T, float>) {
        if (rounding_ != InputRounding::kExact) return ApplyRounded(frame, product);
        if (packed_ >= 0)
          return kernels::MultiplyByPacked(product, matrix_, frame.buffer<std::byte>(packed_));
      }
      kernels::MultiplyByTransposed(product, MatrixIn(frame));
    }
  }

  // c = addend + a w, for the window of w that has its corner at (row, column) and the product's
  // depth and columns as its size. The op must have kept the input for its backward step.
  template <class T>
  void ApplyBack(const Frame& frame, const kernels::Product<T>& product, int row = 0,
                 int column = 0) const {
    if constexpr (kHasNarrowKernels) {
      kernels::MultiplyBy(product,
                          MatrixIn(frame).Part(row, column, product.depth, product.columns));
    }
  }

 private:
  NarrowWeights(PrepareContext& context, int index, int first, int count, bool in_float);

  // For the weights of a hybrid layer, which rounds each row of `a` first.
  void ApplyRounded(const Frame& frame, const kernels::Product<float>& product) const;

  kernels::NarrowMatrix MatrixIn(const Frame& frame) const {
    kernels::NarrowMatrix matrix = matrix_;
    matrix.data = frame.input<std::byte>(input_) + byte_offset_;
    return matrix;
  }

  kernels::NarrowMatrix matrix_;  // Without its data.
  std::size_t byte_offset_ = 0;
  int input_ = -1;
  int packed_ = -1;
  int rounded_ = -1;  // A buffer for a few rows.
  InputRounding rounding_ = InputRounding::kExact;
};

}  // namespace rondo

#endif  // RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_
