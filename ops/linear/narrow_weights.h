// Weights that an op reads as the file stores them, in float16 or int8, while it computes in reals.
// Only specialised graphs hand an op such an input (passes/canonical/narrow_weights.h).

#ifndef RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_
#define RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_

#include "base/hybrid.h"
#include "engine/op.h"
#include "engine/runtime/frame.h"
#include "kernels/narrow/matmul.h"

#ifndef RONDO_QUANTIZED
#define RONDO_QUANTIZED 1
#endif

namespace rondo {

inline constexpr bool kHasNarrowKernels = RONDO_QUANTIZED;

#if RONDO_COMPILER
// Whether the kernels take the tensor: a constant of float16, or of int8 without zero points and
// with one scale in all or one per index of the axis of its outputs.
bool IsNarrowWeights(const Tensor& tensor, int output_axis = 0);

// For a shape rule: the input is float32 or such weights.
inline Status ExpectWeights(const NodeView& node, int index, int output_axis = 0) {
  if constexpr (kHasNarrowKernels) {
    if (IsNarrowWeights(node.input(index), output_axis)) return {};
  }
  return node.ExpectType(index, DType::kFloat32);
}
#endif  // RONDO_COMPILER

// Some rows of an op's weights w, whose later axes count as one. It is empty for real weights, and
// in a build without the kernels it always is, so that the code behind it is dropped.
struct NarrowWeights {
  // The rows and the columns may each be cut into equal parts, which are multiplied one by one.
  struct Part {
    int row;
    int column;
  };

#if RONDO_COMPILER
  // For rows [first, first + count) of input `index`, in this many parts.
  template <class T>
  static NarrowWeights Plan(PrepareContext& context, int index, int first, int count,
                            Part parts = {1, 1}) {
    if constexpr (kHasNarrowKernels) {
      if (!IsReal(context.input(index).type))
        return Of(context, index, first, count, parts, std::is_same_v<T, float>);
    }
    return {};
  }
  static NarrowWeights Of(PrepareContext& context, int index, int first, int count, Part parts,
                          bool in_float);
  void Pack(Frame& frame) const;
  std::byte* PackedPart(const Frame& frame, Part part) const {
    return frame.buffer<std::byte>(packed) +
           (std::ptrdiff_t{part.row} * parts.column + part.column) * packed_lines * 64;
  }
#endif  // RONDO_COMPILER

  explicit operator bool() const { return kHasNarrowKernels && input >= 0; }

  // For the op's Pack.
  void Fill([[maybe_unused]] Frame& frame) const {
#if RONDO_COMPILER
    if constexpr (kHasNarrowKernels) Pack(frame);
#endif  // RONDO_COMPILER
  }

  // c = addend + a w^T, over the whole depth of the part or none of it. The product's `b` is not
  // read.
  template <class T>
  void Apply(const Frame& frame, const kernels::Product<T>& product, Part part = {0, 0}) const {
    if constexpr (kHasNarrowKernels) {
      if (product.depth == 0) return kernels::MatMul(product);
      if constexpr (std::is_same_v<T, float>) {
        if (rounding != InputRounding::kExact) return ApplyRounded(frame, product);
        ApplyFastest(frame, product, part, nullptr);
      } else {
        kernels::MultiplyByTransposed(product, PartIn(frame, part));
      }
    }
  }

  // c = addend + a w, for the window of w that has its corner at (row, column) and the product's
  // depth and columns as its size. The op must have kept the input for its backward step.
  template <class T>
  void ApplyBack(const Frame& frame, const kernels::Product<T>& product, int row = 0,
                 int column = 0) const {
    if constexpr (kHasNarrowKernels)
      kernels::MultiplyBy(product, WindowIn(frame, row, column, product.depth, product.columns));
  }

  // For the weights of a hybrid layer, which rounds each row of `a` first.
  void ApplyRounded(const Frame& frame, const kernels::Product<float>& product) const;

  void ApplyFastest(const Frame& frame, const kernels::Product<float>& product, Part part,
                    [[maybe_unused]] const float* units) const {
#if RONDO_COMPILER
    if (packed >= 0)
      return kernels::MultiplyByPacked(product, PartIn(frame, part), PackedPart(frame, part),
                                       units);
#endif  // RONDO_COMPILER
    kernels::MultiplyByTransposed(product, PartIn(frame, part));
  }

  kernels::NarrowMatrix WindowIn(const Frame& frame, int row, int column, int rows,
                                 int columns) const {
    const kernels::NarrowMatrix all = {
        frame.input<void>(input), 0, 0, inputs * parts.column, frame.table(scales).data(),
        scales.size > 1 ? 1 : 0};
    kernels::NarrowMatrix window = all.Part(row, column, rows, columns);
    // The table starts at the first row.
    window.data = static_cast<const std::byte*>(window.data) +
                  std::ptrdiff_t{first} * all.stride * (all.is_int8() ? 1 : 2);
    return window;
  }
  kernels::NarrowMatrix PartIn(const Frame& frame, Part part) const {
    return WindowIn(frame, part.row * outputs, part.column * inputs, outputs, inputs);
  }

  int input = -1;
  int first = 0;
  Part parts = {1, 1};
  int outputs = 0;  // Of one part.
  int inputs = 0;
  Table<float> scales;  // Empty for float16.
  int packed = -1;
  int packed_lines = 0;  // Of 64 bytes, for each part.
  int rounded = -1;      // A buffer for a few rows.
  InputRounding rounding = InputRounding::kExact;
};

// Narrow weights that are too few for a product of their own. The op widens them for each run, into
// memory that other steps use too. It is empty in the same cases.
struct WidenedWeights {
#if RONDO_COMPILER
  // The outputs are along the first or the last axis of input `index`.
  template <class T>
  static WidenedWeights Plan(PrepareContext& context, int index, bool outputs_last) {
    if constexpr (kHasNarrowKernels) {
      if (!IsReal(context.input(index).type)) return Of(context, index, outputs_last, sizeof(T));
    }
    return {};
  }
  static WidenedWeights Of(PrepareContext& context, int index, bool outputs_last,
                           std::size_t real_size);
#endif  // RONDO_COMPILER

  explicit operator bool() const { return kHasNarrowKernels && input >= 0; }

  // For the op's Forward. Its Backward finds them still there.
  template <class T>
  void Fill(const Frame& frame) const {
    if constexpr (kHasNarrowKernels) {
      static constexpr float kOne = 1;
      if (input < 0) return;
      const float* own = frame.table(scales).data();
      const bool by_column = outputs_last && scales.size > 1;
      kernels::WidenMatrix({frame.input<void>(input), rows, columns, columns,
                            by_column ? &kOne : own, !by_column && scales.size > 1 ? 1 : 0},
                           by_column ? own : nullptr, frame.buffer<T>(buffer));
    }
  }

  int input = -1;
  int rows = 0;
  int columns = 0;
  bool outputs_last = false;
  Table<float> scales;  // Empty for float16.
  int buffer = -1;
};

}  // namespace rondo

#endif  // RONDO_OPS_LINEAR_NARROW_WEIGHTS_H_
