// The C++ peers differ only in their GRU layer. The dense layer, the loss and Adam around it are
// Eigen's for both.

#ifndef RONDO_BENCH_GRU_LAYER_H_
#define RONDO_BENCH_GRU_LAYER_H_

#include <functional>
#include <memory>

#include "bench/engine.h"

namespace rondo::bench {

// The parameters or their gradients.
struct GruArrays {
  float* input_weights;      // [features,3 units]
  float* recurrent_weights;  // [units,3 units]
  float* input_bias;
  float* recurrent_bias;
};

class GruLayer {
 public:
  virtual ~GruLayer() = default;
  // From x [steps,batch,features] to the last state [batch,units]. In Mode::kStep there is one
  // step, which continues from the call before.
  virtual const float* Forward(const float* x) = 0;
  // Overwrites the gradients, given that of the last state.
  virtual void Backward(const float* x, const float* state_gradient) = 0;
};

using GruFactory = std::function<std::unique_ptr<GruLayer>(const GruArrays& parameters,
                                                           const GruArrays& gradients)>;

std::unique_ptr<Engine> MakeNetwork(const Task& task, const GruFactory& make_gru);

}  // namespace rondo::bench

#endif  // RONDO_BENCH_GRU_LAYER_H_
