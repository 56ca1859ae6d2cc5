// An adapter: weights w [out,in] act as w + up down, for down [rank,in] and up [out,rank]. That sum
// is never formed, so w stays where the model has it and needs no gradient.

#ifndef RONDO_OPS_LINEAR_LOW_RANK_H_
#define RONDO_OPS_LINEAR_LOW_RANK_H_

#include <algorithm>

#include "base/built_ops.h"
#include "engine/runtime/frame.h"
#include "kernels/matmul.h"
#include "ops/attributes.h"

namespace rondo {

inline constexpr bool kHasAdapters = IsBuilt("LOW_RANK");
inline constexpr int kMaxAdapterRank = 256;

// In a trainer's graph, a recurrent node may have these inputs after all others. Each is a `down`,
// with its `up` behind it.
inline constexpr int kInputAdapter = RecurrentInput::kCount;
inline constexpr int kRecurrentAdapter = kInputAdapter + 2;

// Works on rows [first, first + out) of the weights.
template <class T>
class LowRankProducts {
 public:
  // `input` is the frame's `down`.
  LowRankProducts(const Frame& frame, int input, int rank, int in, int first, int out)
      : frame_(frame), input_(input), rank_(rank), in_(in), first_(first), out_(out) {}

  // y += (x down^T) up^T
  [[gnu::noinline]] void Forward(int rows, kernels::Matrix<T> x, kernels::Rows<T> y) const {
    AddChain(rows, x, in_, down().Transposed(), up().Transposed(), out_, y);
  }

  // dx += (dy up) down
  [[gnu::noinline]] void Backward(int rows, kernels::Matrix<T> dy, kernels::Rows<T> dx) const {
    AddChain(rows, dy, out_, up(), down(), in_, dx);
  }

  // dup += dy^T (x down^T), and ddown += (dy up)^T x
  [[gnu::noinline]] void AddGradients(int rows, kernels::Matrix<T> x, kernels::Matrix<T> dy) const {
    const kernels::Rows<T> ddown = {frame_.input_gradient<T>(input_), in_};
    const auto dup = kernels::Rows<T>{frame_.input_gradient<T>(input_ + 1), rank_}.From(first_);
    T thin[kMaxAdapterRank];
    for (int row = 0, count = 0; row < rows; row += count) {
      count = std::min(rows - row, kMaxAdapterRank / rank_);
      const kernels::Matrix<T> xs = x.From(row, 0), dys = dy.From(row, 0);
      if (dup.data != nullptr) {
        kernels::MatMul<T>({count, rank_, in_, xs, down().Transposed(), {thin, rank_}});
        kernels::MatMul<T>({out_, rank_, count, dys.Transposed(), {thin, rank_}, dup, dup});
      }
      if (ddown.data != nullptr) {
        kernels::MatMul<T>({count, rank_, out_, dys, up(), {thin, rank_}});
        kernels::MatMul<T>({rank_, in_, count, {thin, 1, rank_}, xs, ddown, ddown});
      }
    }
  }

 private:
  kernels::Matrix<T> down() const { return {frame_.input<T>(input_), in_}; }
  kernels::Matrix<T> up() const { return {frame_.input<T>(input_ + 1) + first_ * rank_, rank_}; }

  // c [rows,columns] += (a [rows,depth] left) right
  void AddChain(int rows, kernels::Matrix<T> a, int depth, kernels::Matrix<T> left,
                kernels::Matrix<T> right, int columns, kernels::Rows<T> c) const {
    T thin[kMaxAdapterRank];
    for (int row = 0, count = 0; row < rows; row += count) {
      count = std::min(rows - row, kMaxAdapterRank / rank_);
      kernels::MatMul<T>({count, rank_, depth, a.From(row, 0), left, {thin, rank_}});
      kernels::MatMul<T>({count, columns, rank_, {thin, rank_}, right, c.From(row), c.From(row)});
    }
  }

  const Frame& frame_;
  int input_;
  int rank_;
  int in_;
  int first_;
  int out_;
};

}  // namespace rondo

#endif  // RONDO_OPS_LINEAR_LOW_RANK_H_
