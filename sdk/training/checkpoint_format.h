// The parts of a checkpoint, which docs/checkpoints.md describes, for its writer, its reader and
// the migrations.

#ifndef RONDO_SDK_TRAINING_CHECKPOINT_FORMAT_H_
#define RONDO_SDK_TRAINING_CHECKPOINT_FORMAT_H_

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "base/checksum.h"
#include "sdk/training/trainer_impl.h"

namespace rondo::checkpoint {

// Every version starts with this, and ends in the checksum of all that comes before.
struct Header {
  std::array<char, 8> magic = {'R', 'O', 'N', 'D', 'O', 'C', 'K', 'P'};
  std::uint32_t version = 2;
  std::uint32_t unused = 0;
  std::uint64_t bytes = 0;  // Of the whole.
};

// What a run must share with the one it continues. Each is an integer or the bits of a float. A new
// one goes at the end, and is 0 for what runs did before it.
inline constexpr const char* kSettingNames[] = {"loss",
                                                "optimizer",
                                                "learning rate",
                                                "batch size",
                                                "momentum",
                                                "weight decay",
                                                "clipping norm",
                                                "beta1",
                                                "beta2",
                                                "epsilon",
                                                "reduction",
                                                "decay",
                                                "warm-up",
                                                "final fraction",
                                                "streaming",
                                                "keeping of the best weights",
                                                "label smoothing",
                                                "class weights",
                                                "loss graph",
                                                "rank",
                                                "dropout",
                                                "seed",
                                                "teacher"};
using Settings = std::array<std::uint32_t, std::size(kSettingNames)>;

struct Place {
  std::int64_t step = 0;
  float latest_rate = 0;
  std::uint32_t finished = 0;
  FitState fit;
};
static_assert(sizeof(Header) == 24 && sizeof(Place) == 144 && sizeof(RunIdentity::Ids) == 32);

// A trainer, as far as a checkpoint is of it.
struct Run {
  const RunIdentity& identity;
  const Model& model;
  const TrainerOptions& options;
  std::span<const TensorInfo> parameters;
  Settings settings;
  Place place;
  // Each has a float per weight: the weights, then any of the optimizer's and the best weights.
  std::array<float*, 4> arrays;
  std::size_t array_count;
  std::size_t weight_count;
  std::span<std::byte> streams;

  // The one that goes into the model when a Fit ends.
  std::size_t saved_array() const { return options.keep_best ? array_count - 1 : 0; }
};

using ByteSpan = std::span<const std::byte>;

template <class T>
ByteSpan BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

// Zeros stand for what the bytes lack.
template <class T>
T ReadAs(ByteSpan bytes) {
  T value = {};
  if (!bytes.empty())
    std::memcpy(static_cast<void*>(&value), bytes.data(), std::min(bytes.size(), sizeof(T)));
  return value;
}

inline void AddName(Checksum& checksum, const std::string& name) {
  checksum.Add(std::as_bytes(std::span(name.c_str(), name.size() + 1)));
}

// The records of version 2. Each is a name that ends in a zero byte, a u64 and so many bytes.
class Records {
 public:
  struct Record {
    std::string_view name;
    ByteSpan bytes;
  };

  explicit Records(ByteSpan bytes) : all_(bytes), rest_(bytes) {}

  // Nothing after the last, or at one that is cut short.
  std::optional<Record> Next();
  // Looks on from the last one found, so taking them in their order takes linear time.
  std::optional<ByteSpan> Find(std::string_view prefix, std::string_view name = {});

 private:
  ByteSpan all_;
  ByteSpan rest_;
};

inline constexpr std::string_view kParameterPrefix = "parameter:";
inline constexpr std::string_view kOriginPrefix = "origin:";

// A checkpoint of any version that is whole.
struct Stored {
  std::uint32_t version = 0;
  ByteSpan body;  // Between the header and the checksum.
  std::uint64_t task = 0;
  ByteSpan settings;
  Place place;
  ByteSpan fit;  // Where `place.fit` lies.
};

// The settings and the task are the run's.
Status CheckSettings(const Stored& stored, const Run& run);
Status AnotherModel();
Status OtherParameters();

// checkpoint_migration.cc has the rest. Each Restore changes the run's arrays and streams, or else
// fails and changes nothing.

Status OpenVersion1(ByteSpan whole, Stored& stored);
Status RestoreVersion1(const Stored& stored, const Run& run, Trainer& trainer);

// The bytes of an origin record: which elements of the model's file the parameter holds.
std::string EncodeOrigin(const std::string& name, const Tensor& parameter);
// For a checkpoint of the same file, whose weights were fused into other parameters. It allocates.
Status RestoreByOrigin(const Stored& stored, const Run& run);

}  // namespace rondo::checkpoint

#endif  // RONDO_SDK_TRAINING_CHECKPOINT_FORMAT_H_
