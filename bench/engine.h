// What the benchmark asks of Rondo and of each peer that it calls from C++.

#ifndef RONDO_BENCH_ENGINE_H_
#define RONDO_BENCH_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace rondo::bench {

inline constexpr int kSamples = 32;
inline constexpr float kLearningRate = 1e-3F;

// A GRU with the reset after the product, then a dense layer and softmax on its last state.
struct Workload {
  // Throws if the file holds any other model.
  static Workload Load(const std::string& path);

  std::vector<std::byte> file;
  int steps = 0;
  int features = 0;
  int units = 0;
  int classes = 0;
  // The gates are z, r, n.
  std::vector<float> input_weights;      // [3 units,features]
  std::vector<float> recurrent_weights;  // [3 units,units]
  std::vector<float> input_bias;
  std::vector<float> recurrent_bias;
  std::vector<float> dense_weights;  // [classes,units]
  std::vector<float> dense_bias;
  // Seeded.
  std::vector<float> x;  // [kSamples,steps,features]
  std::vector<std::int32_t> labels;
};

enum class Mode : std::uint8_t {
  kInfer,  // The first sample's probabilities.
  kStep,   // The same after one more step of that sample, taken in a cycle.
  kTrain,  // Forward, backward and Adam on the first `batch` samples. Gives the loss.
};

struct Task {
  const Workload& workload;
  Mode mode;
  int batch;
};

class Engine {
 public:
  virtual ~Engine() = default;
  // The unit that is timed.
  virtual std::span<const float> Call() = 0;
};

std::unique_ptr<Engine> MakeRondo(const Task& task, bool mixed = false);
std::unique_ptr<Engine> MakeEigen(const Task& task, bool tuned);
std::unique_ptr<Engine> MakeOneDnn(const Task& task);
std::string EigenVersion();
std::string OneDnnVersion();

}  // namespace rondo::bench

#endif  // RONDO_BENCH_ENGINE_H_
