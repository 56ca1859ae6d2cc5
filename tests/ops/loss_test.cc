#include <cmath>

#include "ops/loss/losses.h"
#include "tests/ops/op_case.h"

namespace rondo::testing {
namespace {

using enum LossKind;

const std::vector<double> kLogits = {0.5, -1, 2, 0.1, 0.3, -0.2};

Argument Fixed(const std::vector<double>& values) {
  return In({static_cast<int>(values.size())}, values).As(Argument::kConstant);
}
Argument Whole(const std::vector<double>& values) {
  return In({static_cast<int>(values.size())}, values, kInt32);
}

// -log softmax(z)[label], for a row of three.
double Surprise(const std::vector<double>& z, int row, int label) {
  const double* const first = z.data() + 3 * row;
  return std::log(std::exp(first[0]) + std::exp(first[1]) + std::exp(first[2])) - first[label];
}

void ExpectLosses(std::vector<Argument> rest, const LossAttributes& loss,
                  const std::vector<double>& expected) {
  rest.insert(rest.begin(), In({2, 3}, kLogits));
  ExpectOp({OpCode::kLoss, rest, loss}, {{{loss.samples}, expected}});
}

TEST(LossOps, GivePyTorchsValues) {
  const Argument y = Fixed({0, 0.25, 0.75, 1, 0, 0});
  ExpectLosses({Whole({2, 0})}, {.kind = kSparseCrossEntropy, .columns = 3}, {0.6636253072});
  ExpectLosses({y}, {.kind = kCrossEntropy, .columns = 3}, {1.0386253072});
  ExpectLosses({y}, {kBinaryCrossEntropy}, {0.7101929094});
  ExpectLosses({y}, {kMse}, {0.7191666667});
  ExpectLosses({y}, {kMae}, {0.7333333333});
  ExpectLosses({y}, {.kind = kHuber, .samples = 2},
               {(0.125 + 0.75 + 0.75) / 3, (0.405 + 0.045 + 0.02) / 3});
}

TEST(LossOps, WeighAndSmoothEachClass) {
  const std::vector<double> w = {0.5, 2, 3};
  std::vector<double> expected;
  for (const int row : {0, 1}) {
    const int label = row == 0 ? 2 : 0;
    expected.push_back(0.7 * w[label] * Surprise(kLogits, row, label));
    for (int c = 0; c < 3; ++c) expected.back() += 0.1 * w[c] * Surprise(kLogits, row, c);
  }
  ExpectLosses({Whole({2, 0}), {}, Fixed(w)}, {kSparseCrossEntropy, 0.3F, 2, 3}, expected);
  ExpectLosses({Fixed({0, 0, 1, 1, 0, 0}), {}, Fixed(w)}, {kCrossEntropy, 0.3F, 2, 3}, expected);

  const std::vector<double> y = {0, 1, 1, 0, 0.5, 1};
  double binary = 0;
  for (int i = 0; i < 6; ++i) {
    const double soft = 0.8 * y[i] + 0.1;
    const double p = 1 / (1 + std::exp(-kLogits[i]));
    binary -= (3 * soft * std::log(p) + 0.5 * (1 - soft) * std::log(1 - p)) / 6;
  }
  ExpectLosses({Fixed(y), {}, Fixed({0.5, 3})}, {kBinaryCrossEntropy, 0.2F}, {binary});
}

TEST(LossOps, LeaveOutWhatHasNoLabelOrIsPastTheLength) {
  const double second = Surprise(kLogits, 1, 1);
  ExpectLosses({Whole({-1, 1})}, {.kind = kSparseCrossEntropy, .columns = 3}, {second});
  ExpectLosses({Whole({-1, 1})}, {kSparseCrossEntropy, 0, 2, 3}, {0, second});
  ExpectLosses({Fixed({-1, 0, 0, 0, 1, 0})}, {.kind = kCrossEntropy, .columns = 3}, {second});
  ExpectLosses({Fixed({-1, -1, 0, -1, -1, -1})}, {kBinaryCrossEntropy}, {std::log1p(std::exp(2))});
  ExpectLosses({Fixed({-1, -1, -1, 0, 0, 0}), Whole({1, 2})}, {.kind = kMse, .samples = 2},
               {2.25, 0.05});
}

TEST(LossOps, StayFiniteOnHugeLogits) {
  const Argument z = In({4}, {1000, -1000, -1000, 1000});
  ExpectForward({OpCode::kLoss, {z, Whole({1, 1})}, LossAttributes{kSparseCrossEntropy, 0, 1, 2}},
                {{{1}, {1000}}});
  ExpectForward({OpCode::kLoss, {z, Fixed({0, 0, 0, 1})}, LossAttributes{kBinaryCrossEntropy}},
                {{{1}, {250}}});
}

// By trying every path through three classes.
double CtcByEnumeration(const std::vector<double>& z, int first_row, int steps,
                        std::vector<double> labels) {
  std::erase(labels, -1);
  double total = 0;
  for (int path = 0; path < std::lround(std::pow(3, steps)); ++path) {
    std::vector<double> spelled;
    double surprise = 0;
    for (int step = 0, rest = path, previous = 0; step < steps; ++step, rest /= 3) {
      surprise += Surprise(z, first_row + step, rest % 3);
      if (rest % 3 != 0 && rest % 3 != previous) spelled.push_back(rest % 3);
      previous = rest % 3;
    }
    if (spelled == labels) total += std::exp(-surprise);
  }
  return -std::log(total) / static_cast<double>(std::max<std::size_t>(labels.size(), 1));
}

TEST(LossOps, CtcSumsThePathsThatSpellTheLabels) {
  const Argument logits = Noise({2, 5, 3}, -2, 2);
  const std::vector<double> z = ValuesOf(logits.tensor);
  const std::vector<double> spellings[] = {{1, 2, 1}, {2, 2, -1}, {1, -1, -1}, {-1, -1, -1}};
  for (const std::vector<double>& labels : spellings) {
    std::vector<double> both = {1, 1, 1};
    both.insert(both.end(), labels.begin(), labels.end());
    // Constants, since the check would otherwise move labels to where they have too few steps.
    ExpectOp({OpCode::kCtcLoss,
              {logits, Whole(both).As(Argument::kConstant), Whole({5, 4}).As(Argument::kConstant)},
              LossAttributes{.samples = 2, .columns = 3}},
             {{{2}, {CtcByEnumeration(z, 0, 5, {1, 1, 1}), CtcByEnumeration(z, 5, 4, labels)}}});
  }
}

TEST(LossOps, CtcOfLabelsThatNoPathSpellsIsInfinite) {
  for (const Argument& labels : {Whole({1, 1}), Whole({1, 2, 1}), Whole({3}), Whole({0})}) {
    ExpectForward({OpCode::kCtcLoss, {In({2, 3}, kLogits), labels}, LossAttributes{.columns = 3}},
                  {{{1}, {kInfinity}}});
  }
}

}  // namespace
}  // namespace rondo::testing
