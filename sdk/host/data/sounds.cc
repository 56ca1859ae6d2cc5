#include "sdk/host/data/sounds.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/shape_math.h"

namespace rondo {
namespace {

// The first elements of an array, or all of them and then zeros.
class ResizedSource final : public ByteSource {
 public:
  ResizedSource(StoredArray array, std::size_t count) : array_(std::move(array)), count_(count) {}

  std::size_t size() const override { return count_ * SizeOf(array_.type()); }

  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    const std::size_t width = SizeOf(array_.type());
    const std::size_t first = std::min(offset / width, array_.size());
    RONDO_ASSIGN(const Elements part,
                 array_.Read(first, std::min(count / width, array_.size() - first)));
    if (part.bytes.size() == count) return part.bytes;
    padded_.assign(part.bytes.begin(), part.bytes.end());
    padded_.resize(count);
    return std::span<const std::byte>(padded_);
  }

 private:
  StoredArray array_;
  std::size_t count_;
  std::vector<std::byte> padded_;
};

void ResizeSound(DataFile& sound, std::vector<std::int64_t> shape) {
  const std::size_t count = SizeOfShape(shape);
  sound.values = {sound.values.type(), std::move(shape),
                  std::make_shared<ResizedSource>(sound.values, count), 0};
}

}  // namespace

Status FitSound(DataFile& sound, const SampleSpec& spec, const Reading& reading) {
  const char* path = sound.path.c_str();
  const std::size_t frames = sound.sound->frames, channels = sound.sound->channels;
  const int time = spec.time_axis();
  // A model that takes one instant in a call has only its channels.
  const bool by_instant = spec.usual.size() == channels;
  if (!by_instant && (time < 0 || spec.step_size() != channels || spec.usual.size() == 0)) {
    return InvalidArgument(
        "%s: the sound has %s, but the model takes samples of shape %s; a waveform is [steps], "
        "[steps,channels] or [channels,steps], and features must be computed first",
        path, CountOf(channels, "channel").c_str(), spec.allowed.ToString().c_str());
  }
  reading.notes.push_back(
      Format("%s: the sound is read at its own %d Hz, which must be the model's", path,
             sound.sound->rate));
  const std::size_t window = spec.usual.size() / channels;
  if (window > 1 && spec.TakesAnySteps(reading)) {
    if (!reading.state) return {};
    return InvalidArgument(
        "%s: the model takes any number of samples in a call; give their number with `input_shape`",
        path);
  }
  if (frames < window) {
    reading.notes.push_back(
        Format("%s: silence is added to fill the model's window of %zu samples", path, window));
    ResizeSound(sound, {static_cast<std::int64_t>(window), static_cast<std::int64_t>(channels)});
  }
  if (!reading.state) return {};

  if (frames > window && frames % window != 0) {
    reading.notes.push_back(Format("%s: cut into calls of %zu samples, with %zu left over", path,
                                   window, frames % window));
  }
  std::vector<std::int64_t> shape(spec.usual.begin(), spec.usual.end());
  shape.insert(shape.begin(), static_cast<std::int64_t>(sound.values.rows() / window));
  if (!reading.stream && reading.calls == 0) shape.insert(shape.begin(), 1);
  ResizeSound(sound, std::move(shape));
  sound.format = DataFormat::kNpy;
  return {};
}

Status FitTargetSound(DataFile& target, const DataFile& input) {
  if (!target.sound || !input.sound) return {};
  RONDO_TRY(CheckRatesAgree(target, input));
  if (target.sound->frames != input.sound->frames) {
    return InvalidArgument("%s has %zu samples of sound, but %s has %zu", target.path.c_str(),
                           target.sound->frames, input.path.c_str(), input.sound->frames);
  }
  const std::size_t rows = input.values.rows();
  const std::size_t per_row =
      input.values.size() / rows / input.sound->channels * target.sound->channels;
  ResizeSound(target, {static_cast<std::int64_t>(rows), static_cast<std::int64_t>(per_row)});
  return {};
}

ChannelsFirst ChannelsFirstOfSound(const DataFile& file, const Shape& shape) {
  if (!file.sound || file.is_folder) return {};
  return ChannelsFirst::In(shape, file.sound->channels);
}

Status CheckRatesAgree(const DataFile& a, const DataFile& b) {
  if (!a.sound || !b.sound || a.sound->rate == b.sound->rate) return {};
  return InvalidArgument("%s is at %d Hz, but %s is at %d Hz; resample them to the model's rate",
                         a.path.c_str(), a.sound->rate, b.path.c_str(), b.sound->rate);
}

}  // namespace rondo
