// The baselines: the network in Eigen. Sizes are set at run time, buffers are allocated once, and
// the activations are Eigen's vectorised ones. A sample is a column.
//
// The plain GRU follows the equations step by step. The tuned one computes the input projection
// and the weight gradients as one product over all steps, as Rondo does.

#include <Eigen/Core>
#include <cmath>

#include "bench/gru_layer.h"

namespace rondo::bench {
namespace {

using Eigen::MatrixXf;
using Eigen::VectorXf;
using MatrixView = Eigen::Map<MatrixXf>;
using ConstMatrixView = Eigen::Map<const MatrixXf>;
using VectorView = Eigen::Map<VectorXf>;

struct GruViews {
  GruViews(const GruArrays& arrays, int features, int units)
      : w(arrays.input_weights, 3 * units, features),
        u(arrays.recurrent_weights, 3 * units, units),
        b(arrays.input_bias, 3 * units),
        c(arrays.recurrent_bias, 3 * units) {}

  MatrixView w, u;
  VectorView b, c;
};

class EigenGru final : public GruLayer {
 public:
  EigenGru(const Task& task, const GruArrays& parameters, const GruArrays& gradients, bool tuned)
      : streams_(task.mode == Mode::kStep),
        tuned_(tuned && !streams_),
        steps_(streams_ ? 1 : task.workload.steps),
        batch_(task.batch),
        n_(task.workload.units),
        p_(parameters, task.workload.features, n_),
        g_(gradients, task.workload.features, n_),
        gates_(3 * n_, steps_ * batch_),
        recurrent_(3 * n_, task.mode == Mode::kTrain ? steps_ * batch_ : 1),
        states_(MatrixXf::Zero(n_, (steps_ + 1) * batch_)),
        dh_(n_, batch_) {}

  const float* Forward(const float* data) override {
    const ConstMatrixView x(data, p_.w.cols(), gates_.cols());
    if (tuned_) gates_.noalias() = p_.w * x;
    for (int first = 0; first < x.cols(); first += batch_) {
      const int kept = recurrent_.cols() > 1 ? first : 0;
      WithStep([&](auto step) {
        if (!tuned_) step(gates_, first).noalias() = p_.w * step(x, first);
        step(recurrent_, kept).noalias() = p_.u * step(states_, first);
      });
      for (int i = 0; i < batch_; ++i) Cell(first + i, kept + i, streams_ ? 0 : first + i + batch_);
    }
    return states_.col(streams_ ? 0 : x.cols()).data();
  }

  void Backward(const float* data, const float* state_gradient) override {
    const ConstMatrixView x(data, p_.w.cols(), gates_.cols());
    dh_ = ConstMatrixView(state_gradient, n_, batch_);
    if (!tuned_) {
      g_.w.setZero();
      g_.u.setZero();
    }
    for (int first = (steps_ - 1) * batch_; first >= 0; first -= batch_) {
      for (int i = 0; i < batch_; ++i) CellBackward(first + i, i);
      WithStep([&](auto step) {
        step(dh_, 0).noalias() += p_.u.transpose() * step(recurrent_, first);
        if (tuned_) return;
        g_.w.noalias() += step(gates_, first) * step(x, first).transpose();
        g_.u.noalias() += step(recurrent_, first) * step(states_, first).transpose();
      });
    }
    if (tuned_) {
      g_.w.noalias() = gates_ * x.transpose();
      g_.u.noalias() = recurrent_ * states_.leftCols(x.cols()).transpose();
    }
    g_.b = gates_.rowwise().sum();
    g_.c = recurrent_.rowwise().sum();
  }

 private:
  // Passes a function that picks one step's columns. Eigen is faster if it knows a vector for one.
  template <class Body>
  void WithStep(const Body& body) {
    if (batch_ == 1) return body([](auto& matrix, int first) { return matrix.col(first); });
    body([this](auto& matrix, int first) { return matrix.middleCols(first, batch_); });
  }

  void Cell(int column, int kept, int next) {
    auto gates = gates_.col(column).array();
    auto recurrent = recurrent_.col(kept).array();
    auto z = gates.head(n_), r = gates.segment(n_, n_), n = gates.tail(n_);
    gates += p_.b.array();
    recurrent += p_.c.array();
    gates.head(2 * n_) = (gates.head(2 * n_) + recurrent.head(2 * n_)).logistic();
    n = (n + r * recurrent.tail(n_)).tanh();
    states_.col(next).array() = n + z * (states_.col(column).array() - n);
  }

  // Writes the gradients of both products' results over them.
  void CellBackward(int column, int sample) {
    auto gates = gates_.col(column).array();
    auto recurrent = recurrent_.col(column).array();
    auto z = gates.head(n_), r = gates.segment(n_, n_), n = gates.tail(n_);
    auto dh = dh_.col(sample).array();
    recurrent.head(n_) = dh * (states_.col(column).array() - n) * z * (1 - z);
    n = dh * (1 - z) * (1 - n * n);
    recurrent.segment(n_, n_) = n * recurrent.tail(n_) * r * (1 - r);
    recurrent.tail(n_) = n * r;
    dh *= z;
    gates.head(2 * n_) = recurrent.head(2 * n_);
  }

  bool streams_, tuned_;
  int steps_, batch_, n_;
  GruViews p_, g_;
  MatrixXf gates_, recurrent_, states_, dh_;
};

class Network final : public Engine {
 public:
  Network(const Task& task, const GruFactory& make_gru)
      : task_(task),
        gru_size_(3 * task.workload.units * (task.workload.features + task.workload.units + 2)),
        parameters_(gru_size_ + task.workload.classes * (task.workload.units + 1)),
        gradients_(VectorXf::Zero(parameters_.size())),
        means_(gradients_),
        squares_(gradients_),
        x_(task.workload.features, task.workload.steps * task.batch),
        y_(task.workload.classes, task.batch),
        dh_(task.workload.units, task.batch) {
    const Workload& w = task.workload;
    GruViews gru(GruIn(parameters_), w.features, w.units);
    gru.w = ConstMatrixView(w.input_weights.data(), w.features, 3 * w.units).transpose();
    gru.u = ConstMatrixView(w.recurrent_weights.data(), w.units, 3 * w.units).transpose();
    gru.b = ConstMatrixView(w.input_bias.data(), 3 * w.units, 1);
    gru.c = ConstMatrixView(w.recurrent_bias.data(), 3 * w.units, 1);
    DenseIn(parameters_) = ConstMatrixView(w.dense_weights.data(), w.units, w.classes);
    parameters_.tail(w.classes) = ConstMatrixView(w.dense_bias.data(), w.classes, 1);
    // The peers are spared putting the batch in time-major order.
    const ConstMatrixView samples(w.x.data(), w.features, w.steps * kSamples);
    for (int i = 0; i < x_.cols(); ++i)
      x_.col(i) = samples.col(i % task.batch * w.steps + i / task.batch);
    gru_ = make_gru(GruIn(parameters_), GruIn(gradients_));
  }

  std::span<const float> Call() override {
    const Workload& w = task_.workload;
    const ConstMatrixView h(gru_->Forward(x_.col(next_step_).data()), w.units, task_.batch);
    if (task_.mode == Mode::kStep && ++next_step_ == w.steps) next_step_ = 0;
    for (int i = 0; i < task_.batch; ++i) {
      auto y = y_.col(i);
      y = parameters_.tail(w.classes);
      y.noalias() += DenseIn(parameters_).transpose() * h.col(i);
      y = (y.array() - y.maxCoeff()).exp();
      y /= y.sum();
    }
    if (task_.mode != Mode::kTrain) return {y_.data(), static_cast<std::size_t>(y_.size())};

    loss_ = 0;
    for (int i = 0; i < task_.batch; ++i) {
      loss_ -= std::log(y_(w.labels[i], i)) / static_cast<float>(task_.batch);
      y_(w.labels[i], i) -= 1;
    }
    y_ /= static_cast<float>(task_.batch);
    DenseIn(gradients_).noalias() = h * y_.transpose();
    gradients_.tail(w.classes) = y_.rowwise().sum();
    dh_.noalias() = DenseIn(parameters_) * y_;
    gru_->Backward(x_.data(), dh_.data());
    Adam();
    return {&loss_, 1};
  }

 private:
  GruArrays GruIn(VectorXf& all) const {
    const int gates = 3 * task_.workload.units;
    float* bias = all.data() + gru_size_ - 2 * gates;
    return {all.data(), all.data() + gates * task_.workload.features, bias, bias + gates};
  }
  MatrixView DenseIn(VectorXf& all) const {
    return {all.data() + gru_size_, task_.workload.units, task_.workload.classes};
  }

  void Adam() {
    beta1_power_ *= 0.9F;
    beta2_power_ *= 0.999F;
    means_ = 0.9F * means_ + 0.1F * gradients_;
    squares_ = 0.999F * squares_ + 0.001F * gradients_.cwiseAbs2();
    parameters_.array() -= kLearningRate / (1 - beta1_power_) * means_.array() /
                           ((squares_.array() * (1 / (1 - beta2_power_))).sqrt() + 1e-8F);
  }

  Task task_;
  int gru_size_;
  VectorXf parameters_, gradients_, means_, squares_;
  MatrixXf x_, y_, dh_;
  std::unique_ptr<GruLayer> gru_;
  int next_step_ = 0;
  float loss_ = 0;
  float beta1_power_ = 1, beta2_power_ = 1;
};

}  // namespace

std::unique_ptr<Engine> MakeNetwork(const Task& task, const GruFactory& make_gru) {
  return std::make_unique<Network>(task, make_gru);
}

std::unique_ptr<Engine> MakeEigen(const Task& task, bool tuned) {
  return MakeNetwork(task, [&](const GruArrays& parameters, const GruArrays& gradients) {
    return std::make_unique<EigenGru>(task, parameters, gradients, tuned);
  });
}

std::string EigenVersion() {
  return std::to_string(EIGEN_WORLD_VERSION) + "." + std::to_string(EIGEN_MAJOR_VERSION) + "." +
         std::to_string(EIGEN_MINOR_VERSION);
}

}  // namespace rondo::bench
