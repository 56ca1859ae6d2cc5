// oneDNN's lbr_gru, which is the GRU with the reset after the product. It chooses the layouts of
// its weights: they are reordered once for inference, and at each step of training.

#include <algorithm>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "bench/gru_layer.h"

namespace rondo::bench {
namespace {

using dnnl::memory;
using Tag = memory::format_tag;

memory::desc Floats(const memory::dims& dims, Tag tag) {
  return {dims, memory::data_type::f32, tag};
}

// A primitive with its memory, and the reorders that go before and after it.
class Pass {
 public:
  void Init(dnnl::primitive primitive) { primitive_ = std::move(primitive); }
  memory& operator[](int argument) { return arguments_[argument]; }

  // Gives the primitive `ours` in the layout that it wants.
  void Bind(int argument, const memory& ours, const memory::desc& wanted, bool is_output) {
    arguments_[argument] = ours;
    if (ours.get_desc() == wanted) return;
    const memory theirs = arguments_[argument] = memory(wanted, ours.get_engine());
    if (is_output) {
      after_.push_back({{theirs, ours}, theirs, ours});
    } else {
      before_.push_back({{ours, theirs}, ours, theirs});
    }
  }

  void ReorderInputs(const dnnl::stream& stream) {
    for (Copy& copy : before_) copy.reorder.execute(stream, copy.from, copy.to);
  }

  void Run(dnnl::stream& stream) {
    primitive_.execute(stream, arguments_);
    for (Copy& copy : after_) copy.reorder.execute(stream, copy.from, copy.to);
    stream.wait();
  }

 private:
  struct Copy {
    dnnl::reorder reorder;
    memory from;
    memory to;
  };

  dnnl::primitive primitive_;
  std::unordered_map<int, memory> arguments_;
  std::vector<Copy> before_, after_;
};

float* DataOf(const memory& array) { return static_cast<float*>(array.get_data_handle()); }

void Clear(const memory& array) {
  std::fill_n(DataOf(array), array.get_desc().get_size() / sizeof(float), 0.0F);
}

class OneDnnGru final : public GruLayer {
 public:
  OneDnnGru(const Task& task, const GruArrays& parameters, const GruArrays& gradients)
      : mode_(task.mode), n_(task.workload.units), parameters_(parameters), gradients_(gradients) {
    const int steps = mode_ == Mode::kStep ? 1 : task.workload.steps;
    const int features = task.workload.features;
    const memory::dims w_dims = {1, 1, features, 3, n_}, u_dims = {1, 1, n_, 3, n_};
    const memory::desc x = Floats({steps, task.batch, features}, Tag::tnc);
    const memory::desc y = Floats({steps, task.batch, n_}, Tag::tnc);
    const memory::desc h = Floats({1, 1, task.batch, n_}, Tag::ldnc);
    const memory::desc bias = Floats({1, 1, 4, n_}, Tag::ldgo);
    const memory::desc w = Floats(w_dims, Tag::any), u = Floats(u_dims, Tag::any);
    const auto plain = [&](const memory::dims& dims, float* data) {
      return memory(Floats(dims, Tag::ldigo), engine_, data);
    };
    const auto direction = dnnl::rnn_direction::unidirectional_left2right;

    const auto kind = mode_ == Mode::kTrain ? dnnl::prop_kind::forward_training
                                            : dnnl::prop_kind::forward_inference;
    const dnnl::lbr_gru_forward::primitive_desc forward(engine_, kind, direction, x, h, w, u, bias,
                                                        y, h);
    forward_.Init(dnnl::lbr_gru_forward(forward));
    const std::pair<int, memory::desc> shared[] = {
        {DNNL_ARG_SRC_LAYER, x}, {DNNL_ARG_SRC_ITER, h},
        {DNNL_ARG_BIAS, bias},   {DNNL_ARG_DST_LAYER, y},
        {DNNL_ARG_DST_ITER, h},  {DNNL_ARG_WORKSPACE, forward.workspace_desc()}};
    for (const auto& [argument, desc] : shared)
      backward_[argument] = forward_[argument] = Zeros(desc);
    const memory w_values = plain(w_dims, parameters.input_weights);
    const memory u_values = plain(u_dims, parameters.recurrent_weights);
    forward_.Bind(DNNL_ARG_WEIGHTS_LAYER, w_values, forward.weights_layer_desc(), false);
    forward_.Bind(DNNL_ARG_WEIGHTS_ITER, u_values, forward.weights_iter_desc(), false);
    LoadParameters();
    if (mode_ != Mode::kTrain) return;

    const dnnl::lbr_gru_backward::primitive_desc backward(engine_, dnnl::prop_kind::backward,
                                                          direction, x, h, w, u, bias, y, h, x, h,
                                                          w, u, bias, y, h, forward);
    backward_.Init(dnnl::lbr_gru_backward(backward));
    const std::pair<int, memory::desc> own[] = {{DNNL_ARG_DIFF_SRC_LAYER, x},
                                                {DNNL_ARG_DIFF_SRC_ITER, h},
                                                {DNNL_ARG_DIFF_BIAS, bias},
                                                {DNNL_ARG_DIFF_DST_LAYER, y},
                                                {DNNL_ARG_DIFF_DST_ITER, h}};
    for (const auto& [argument, desc] : own) backward_[argument] = Zeros(desc);
    backward_.Bind(DNNL_ARG_WEIGHTS_LAYER, w_values, backward.weights_layer_desc(), false);
    backward_.Bind(DNNL_ARG_WEIGHTS_ITER, u_values, backward.weights_iter_desc(), false);
    backward_.Bind(DNNL_ARG_DIFF_WEIGHTS_LAYER, plain(w_dims, gradients.input_weights),
                   backward.diff_weights_layer_desc(), true);
    backward_.Bind(DNNL_ARG_DIFF_WEIGHTS_ITER, plain(u_dims, gradients.recurrent_weights),
                   backward.diff_weights_iter_desc(), true);
  }

  const float* Forward(const float* x) override {
    if (mode_ == Mode::kTrain) LoadParameters();
    if (mode_ == Mode::kStep) std::swap(forward_[DNNL_ARG_SRC_ITER], forward_[DNNL_ARG_DST_ITER]);
    forward_[DNNL_ARG_SRC_LAYER].set_data_handle(const_cast<float*>(x));
    forward_.Run(stream_);
    return DataOf(forward_[DNNL_ARG_DST_ITER]);
  }

  void Backward(const float* /*x*/, const float* state_gradient) override {
    for (const int sum :
         {DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER, DNNL_ARG_DIFF_BIAS}) {
      Clear(backward_[sum]);
    }
    backward_[DNNL_ARG_DIFF_DST_ITER].set_data_handle(const_cast<float*>(state_gradient));
    backward_.ReorderInputs(stream_);
    backward_.Run(stream_);
    const float* bias = DataOf(backward_[DNNL_ARG_DIFF_BIAS]);
    std::copy_n(bias, 3 * n_, gradients_.input_bias);
    std::copy_n(bias, 2 * n_, gradients_.recurrent_bias);
    std::copy_n(bias + 3 * n_, n_, gradients_.recurrent_bias + 2 * n_);
  }

 private:
  memory Zeros(const memory::desc& desc) const {
    memory array(desc, engine_);
    Clear(array);
    return array;
  }

  // oneDNN has one bias for each of z and r, and two for n.
  void LoadParameters() {
    forward_.ReorderInputs(stream_);
    float* bias = DataOf(forward_[DNNL_ARG_BIAS]);
    std::copy_n(parameters_.input_bias, 3 * n_, bias);
    for (int i = 0; i < 2 * n_; ++i) bias[i] += parameters_.recurrent_bias[i];
    std::copy_n(parameters_.recurrent_bias + 2 * n_, n_, bias + 3 * n_);
  }

  Mode mode_;
  int n_;
  GruArrays parameters_, gradients_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  Pass forward_, backward_;
};

}  // namespace

std::unique_ptr<Engine> MakeOneDnn(const Task& task) {
  return MakeNetwork(task, [&](const GruArrays& parameters, const GruArrays& gradients) {
    return std::make_unique<OneDnnGru>(task, parameters, gradients);
  });
}

std::string OneDnnVersion() {
  const dnnl::version_t& version = *dnnl::version();
  return std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

}  // namespace rondo::bench
