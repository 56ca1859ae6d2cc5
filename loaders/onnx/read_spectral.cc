// Fourier transforms, windows and the mel filter bank.
//
// Windows and filters are emitted as arithmetic, which folds. Stored, they would train as weights.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "loaders/onnx/node_reader.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// A length or a step. One that never changes becomes a constant, which the writers need.
TensorId SettledCount(Builder& b, TensorId count) {
  if (count == kNone || !b.HasFixedValue(count) || !IsIndex(b.Type(count))) return count;
  return b.ToScalar(b.Longs(IntsOf(b.Example(count))));
}

double FixedNumber(Builder& b, TensorId x, const char* name) {
  if (!b.HasFixedValue(x)) Refuse(Unsupported("its %s depends on the model's inputs", name));
  const Tensor& value = b.Example(x);
  if (value.shape.size() == 1 && value.type == DType::kFloat32) return value.values<float>()[0];
  if (value.shape.size() == 1 && IsIndex(value.type)) return static_cast<double>(IntsOf(value)[0]);
  Refuse(InvalidFile("its %s is not one number", name));
}

Ids ReadDft(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const int rank = b.Rank(x);
  const TensorId listed = node.OptionalInput(2);
  const std::vector<int> axes = listed != kNone
                                    ? node.Axes(listed, rank)
                                    : std::vector{node.Axis(rank, node.opset() < 20 ? 1 : -2)};
  if (axes.size() != 1 || axes[0] == rank - 1)
    Refuse(InvalidFile("its axis must be one of those before the last"));
  Ids inputs = {b.Rearrange(x, MoveAxis(rank, axes[0], rank - 2))};
  if (node.OptionalInput(1) != kNone) inputs.push_back(SettledCount(b, node.Input(1)));
  const TensorId y =
      b.Op(kDft, inputs,
           DftAttributes{.inverse = node.Flag("inverse"), .onesided = node.Flag("onesided")});
  return {b.Rearrange(y, MoveAxis(rank, rank - 2, axes[0]))};
}

Ids ReadStft(Builder& b, NodeReader& node) {
  TensorId x = node.Input(0);
  if (b.Rank(x) == 2) x = b.Unsqueeze(x, 2);  // As PyTorch exports it, and onnxruntime takes it.
  const bool onesided = node.Flag("onesided", true);
  const bool real = b.Rank(x) == 3 && b.ExampleShape(x).back() == 1;
  const TensorId y = b.Op(kStft,
                          {x, SettledCount(b, node.Input(1)), node.OptionalInput(2),
                           SettledCount(b, node.OptionalInput(3))},
                          DftAttributes{.onesided = onesided && real});
  if (real || !onesided) return {y};
  const int bins = b.ExampleShape(y)[2] / 2 + 1;
  return {b.Op(kSlice, {y, b.Ints({0, 0, 0, 0}), b.Ints({-1, -1, bins, -1})})};
}

// Reals of any width are float32 to us.
TensorId AsOutputType(Builder& b, NodeReader& node, TensorId y) {
  const DType type = DecodeType(node.Int("output_datatype", EncodeType(DType::kFloat32)));
  return IsFloating(type) ? y : b.Cast(y, type);
}

TensorId CountUpTo(Builder& b, TensorId limit) {
  return b.Op(kRange, {b.Scalar(0), limit, b.Scalar(1)});
}

// w[n] = a0 - a1 cos(2 pi n / D) + a2 cos(4 pi n / D)
Ids CosineWindow(Builder& b, NodeReader& node, double a0, double a1, double a2 = 0) {
  const TensorId size = b.Cast(b.ToScalar(node.Input(0)), DType::kFloat32);
  const TensorId period = node.Flag("periodic", true) ? size : b.Op(kSub, {size, b.Scalar(1)});
  const TensorId turns = b.Op(kDiv, {CountUpTo(b, size), period});
  const auto harmonic = [&](int order, double weight) {
    const TensorId angles = b.Op(kMul, {turns, b.Scalar(2 * std::numbers::pi * order)});
    return b.Op(kMul, {b.Op(kCos, {angles}), b.Scalar(weight)});
  };
  TensorId y = b.Op(kSub, {b.Scalar(a0), harmonic(1, a1)});
  if (a2 != 0) y = b.Op(kAdd, {y, harmonic(2, a2)});
  return {AsOutputType(b, node, y)};
}

Ids HannWindow(Builder& b, NodeReader& node) { return CosineWindow(b, node, 0.5, 0.5); }

Ids BlackmanWindow(Builder& b, NodeReader& node) { return CosineWindow(b, node, 0.42, 0.5, 0.08); }

Ids HammingWindow(Builder& b, NodeReader& node) {
  if (node.opset() < 29) return CosineWindow(b, node, 25.0 / 46, 21.0 / 46);
  return CosineWindow(b, node, node.Float("alpha", 0.54F), node.Float("beta", 0.46F));
}

// [bins,bands]: triangles of height 1, each from the centre of the one before to that of the next.
// As in the standard's reference, the centres are whole bins, and stop short of the upper edge.
Ids MelWeightMatrix(Builder& b, NodeReader& node) {
  constexpr double kMostBands = 1 << 16, kLongest = 1 << 24;
  const double bands = FixedNumber(b, node.Input(0), "num_mel_bins");
  const double length = FixedNumber(b, node.Input(1), "dft_length");
  const double rate = FixedNumber(b, node.Input(2), "sample_rate");
  const double low = FixedNumber(b, node.Input(3), "lower_edge_hertz");
  const double high = FixedNumber(b, node.Input(4), "upper_edge_hertz");
  const double bins = std::floor(length / 2) + 1;
  const auto bin_of = [&](double hertz) { return std::floor((length + 1) * hertz / rate); };
  if (!(bands >= 1 && bands <= kMostBands && length >= 1 && length <= kLongest && rate > 0))
    Refuse(InvalidFile("its number of bands, dft_length or sample_rate is out of range"));
  if (!(low >= 0 && low <= high && bin_of(high) <= bins))
    Refuse(InvalidFile("its edges must rise, from 0 to half the sample rate"));

  const auto mel_of = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double mel_step = (mel_of(high) - mel_of(low)) / (bands + 2);
  const auto edge = [&](int i) {
    const double mel = mel_of(low) + mel_step * i;
    return static_cast<int>(bin_of(700 * (std::pow(10, mel / 2595) - 1)));
  };
  std::vector<int> centres, rises, falls;
  for (int i = 0; i < static_cast<int>(bands); ++i) {
    centres.push_back(edge(i + 1));
    rises.push_back(std::max(edge(i + 1) - edge(i), 1));
    falls.push_back(std::max(edge(i + 2) - edge(i + 1), 1));
  }
  const auto reals = [&](const std::vector<int>& values) {
    return b.Cast(b.Ints(values), DType::kFloat32);
  };
  const TensorId past = b.Op(kSub, {b.Unsqueeze(CountUpTo(b, b.Scalar(bins)), 1), reals(centres)});
  const TensorId away = b.Op(
      kMaximum, {b.Op(kDiv, {b.Op(kNeg, {past}), reals(rises)}), b.Op(kDiv, {past, reals(falls)})});
  return {AsOutputType(b, node, b.Op(kRelu, {b.Op(kSub, {b.Scalar(1), away})}))};
}

constexpr Translation kSpectralTranslations[] = {
    {"BlackmanWindow", 1, &BlackmanWindow},   {"DFT", 3, &ReadDft},
    {"HammingWindow", 1, &HammingWindow},     {"HannWindow", 1, &HannWindow},
    {"MelWeightMatrix", 5, &MelWeightMatrix}, {"STFT", 4, &ReadStft},
};

}  // namespace

bool IsSpectrum(const Builder& b, TensorId x) {
  if (b.Rank(x) == 0 || b.ExampleShape(x).back() != 2) return false;
  const Node* source = b.Producer(x);
  while (source != nullptr && KindOf(source->op) == OpKind::kView)
    source = b.Producer(source->inputs[0]);
  return source != nullptr && (source->op == kDft || source->op == kStft);
}

std::span<const Translation> SpectralTranslations() { return kSpectralTranslations; }

}  // namespace rondo::onnx
