// Matrix products. One with stored weights is a FULLY_CONNECTED, and so a layer that trains.

#include <algorithm>
#include <cctype>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// x times the matrices w, or their transposes. Both have a rank of 2 or more.
TensorId Multiply(Builder& b, TensorId x, TensorId w, bool transposed, TensorId bias = kNone) {
  if (b.IsStored(w) && b.Rank(w) == 2) {
    Ids inputs = {x, transposed ? w : b.Rearrange(w, {1, 0})};
    if (bias != kNone) inputs.push_back(bias);
    return b.Op(kDense, inputs);
  }
  if (b.IsStored(w) && transposed) {
    const int rank = b.Rank(w);
    return b.Op(kMatMul, {x, b.Rearrange(w, MoveAxis(rank, rank - 1, rank - 2))});
  }
  return b.Op(kMatMul, {x, w}, MatMulAttributes{.transpose_b = transposed});
}

// A vector stands for a row on the left and for a column on the right.
Ids MatMul(Builder& b, NodeReader& node) {
  const TensorId x = node.Input(0);
  const TensorId w = node.Input(1);
  const bool row = b.Rank(x) == 1;
  const bool column = b.Rank(w) == 1;
  TensorId y = Multiply(b, row ? b.Unsqueeze(x, 0) : x, column ? b.Unsqueeze(w, 1) : w, false);
  if (row) y = b.Squeeze(y, b.Rank(y) - 2);
  return {column ? b.Squeeze(y, b.Rank(y) - 1) : y};
}

// alpha A B + beta C
Ids Gemm(Builder& b, NodeReader& node) {
  TensorId x = node.Input(0);
  const TensorId w = node.Input(1);
  TensorId c = node.OptionalInput(2);
  const int rank = b.Rank(x);
  if (b.Rank(w) != 2 || rank == 0 || (rank != 2 && node.opset() < 29))
    Refuse(InvalidFile("A and B must be matrices"));
  if (rank == 1) {
    node.Disregard("transA");
    return {b.Squeeze(node.As("Gemm", {b.Unsqueeze(x, 0), w, c})[0], 0)};
  }
  if (node.Flag("transA")) x = b.Rearrange(x, MoveAxis(rank, rank - 1, rank - 2));
  const bool transposed = node.Flag("transB");
  const float alpha = node.Float("alpha", 1);
  const float beta = node.Float("beta", 1);
  if (beta == 0) c = kNone;

  const int units = b.ExampleShape(w)[transposed ? 0 : 1];
  if (c != kNone && alpha == 1 && beta == 1 && b.IsStored(w) && b.IsStored(c) &&
      (b.ExampleShape(c) == Shape{units} || b.ExampleShape(c) == Shape{1, units})) {
    return {Multiply(b, x, w, transposed, b.Rearrange(c, {b.Rank(c) - 1}))};
  }
  TensorId y = Multiply(b, x, w, transposed);
  if (alpha != 1) y = b.Op(kMul, {y, b.Scalar(alpha)});
  if (c == kNone) return {y};
  return {b.Op(kAdd, {y, beta == 1 ? c : b.Op(kMul, {c, b.Scalar(beta)})})};
}

// y[m,s] = x[m] weights[groups[m,s]] + bias[groups[m,s]]
Ids GroupedMatMul(Builder& b, NodeReader& node) {
  const TensorId groups = node.Input(2);
  if (b.Rank(node.Input(0)) != 2 || b.Rank(node.Input(1)) != 3 || b.Rank(groups) != 2)
    Refuse(InvalidFile("its input, weights and indices must have the ranks 2, 3 and 2"));
  const TensorId rows = b.Rearrange(node.Input(0), {0, kNewAxis, kNewAxis, 1});
  const TensorId chosen = b.Op(kGather, {node.Input(1), groups});
  const TensorId y = b.Squeeze(
      b.Op(kMatMul, {rows, chosen}, MatMulAttributes{.transpose_b = node.Flag("transB")}), 2);
  if (node.OptionalInput(3) == kNone) return {y};
  return {b.Op(kAdd, {y, b.Op(kGather, {node.Input(3), groups})})};
}

// An operand of Einsum, with a letter per axis.
struct Term {
  TensorId tensor;
  std::string letters;
};

// Stands for an axis that a term is given only to broadcast.
constexpr char kBlank = '_';
// The axes under an ellipsis get the last of these.
constexpr std::string_view kEllipsisLetters = "01234567";

bool Has(const std::string& letters, char letter) { return letters.find(letter) != letters.npos; }

std::string Among(const std::string& letters, const std::string& others, bool wanted = true) {
  std::string kept;
  std::copy_if(letters.begin(), letters.end(), std::back_inserter(kept),
               [&](char letter) { return Has(others, letter) == wanted; });
  return kept;
}

std::string Without(const std::string& letters, const std::string& others) {
  return Among(letters, others, false);
}

// The term with its axes in this order, and with a new axis for each letter that it lacks.
TensorId Arrange(Builder& b, const Term& term, const std::string& letters) {
  AxisMap map;
  for (const char letter : letters) {
    map.push_back(Has(term.letters, letter) ? static_cast<int>(term.letters.find(letter))
                                            : kNewAxis);
  }
  return b.Rearrange(term.tensor, map);
}

Term SumAllBut(Builder& b, const Term& term, const std::string& needed) {
  std::vector<int> axes;
  for (const char letter : Without(term.letters, needed)) {
    axes.push_back(static_cast<int>(term.letters.find(letter)));
  }
  if (axes.empty()) return term;
  return {b.Op(kSum, {term.tensor, b.Ints(axes)}), Among(term.letters, needed)};
}

// One letter of each side gives the rows and the columns of a matrix product, the summed letters
// its depth, and all others its broadcast batch.
Term Contract(Builder& b, Term x, Term w, const std::string& needed) {
  x = SumAllBut(b, x, needed + w.letters);
  w = SumAllBut(b, w, needed + x.letters);
  const std::string depth = Without(x.letters, needed);
  if (depth.empty()) {
    const std::string all = x.letters + Without(w.letters, x.letters);
    return {b.Op(kMul, {Arrange(b, x, all), Arrange(b, w, all)}), all};
  }
  const std::string x_only = Without(x.letters, w.letters);
  const std::string w_only = Without(w.letters, x.letters);
  const std::string row(1, x_only.empty() ? kBlank : x_only.back());
  const std::string column(1, w_only.empty() ? kBlank : w_only.back());
  const std::string w_batch = Without(w.letters, depth + column);
  const std::string batch = Without(x_only, row) + w_batch;
  const auto matrices = [&](const Term& term, const std::string& leading) {
    const TensorId y = Arrange(b, term, leading + depth);
    if (depth.size() == 1) return y;
    const int rank = static_cast<int>(leading.size());
    const TensorId dims =
        b.IsStored(y) ? b.Ints({b.Example(y).shape.begin(), b.Example(y).shape.begin() + rank})
                      : b.Dims(y, 0, rank);
    return b.Op(kReshape, {y, b.Concat({b.Cast(dims, DType::kInt64), b.Longs({-1})})});
  };
  const TensorId left = matrices(x, batch + row);
  const Term y = {Multiply(b, left, matrices(w, w_batch + column), true), batch + row + column};
  const std::string kept = Without(y.letters, {kBlank});
  return {Arrange(b, y, kept), kept};
}

// Spells out a term's ellipsis as `rank` axes in all.
std::string Letters(std::string text, std::size_t ellipsis_rank) {
  const std::size_t dots = text.find("...");
  if (dots != text.npos) text.erase(dots, 3);
  for (const char letter : text) {
    if (std::isalpha(static_cast<unsigned char>(letter)) == 0) {
      Refuse(InvalidFile("its equation has a stray '%c'", letter));
    }
    if (std::count(text.begin(), text.end(), letter) > 1) {
      Refuse(Unsupported("a term of its equation repeats '%c'", letter));
    }
  }
  const std::size_t count = std::min(ellipsis_rank, kEllipsisLetters.size());
  if (dots != text.npos)
    text.insert(dots, kEllipsisLetters.substr(kEllipsisLetters.size() - count));
  return text;
}

Ids Einsum(Builder& b, NodeReader& node) {
  std::string equation = node.String("equation", "");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Term> terms;
  std::string all;
  for (const TensorId input : node.Inputs()) {
    const std::size_t comma = rest.find(',');
    const std::string text = rest.substr(0, comma);
    const std::size_t rank = b.Rank(input);
    terms.push_back({input, Letters(text, rank + 3 - std::min(text.size(), rank + 3))});
    if (comma == rest.npos || terms.back().letters.size() != rank) {
      Refuse(InvalidFile("its equation '%s' does not fit its inputs", equation.c_str()));
    }
    rest.erase(0, comma + 1);
    all += terms.back().letters;
  }

  // Without an arrow, the result has the ellipsis and then the unrepeated letters, in order.
  std::string output = Among(std::string(kEllipsisLetters), all);
  if (arrow != equation.npos) {
    output = Letters(equation.substr(arrow + 2), output.size());
  } else {
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::count(all.begin(), all.end(), letter) == 1) output += letter;
    }
  }
  if (!rest.empty() || !Without(output, all).empty()) {
    Refuse(InvalidFile("its equation '%s' does not fit its inputs", equation.c_str()));
  }

  Term y = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (std::size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].letters;
    const bool weights_first = b.IsStored(y.tensor);
    y = weights_first ? Contract(b, terms[i], y, needed) : Contract(b, y, terms[i], needed);
  }
  return {Arrange(b, SumAllBut(b, y, output), output)};
}

constexpr Translation kProductTranslations[] = {
    {"Einsum", Shape::kMaxRank, &Einsum},
    {"Gemm", 3, &Gemm},
    {"GroupedMatMul", 4, &GroupedMatMul},
    {"MatMul", 2, &MatMul},
};

}  // namespace

std::span<const Translation> ProductTranslations() { return kProductTranslations; }

}  // namespace rondo::onnx
