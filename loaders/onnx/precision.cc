#include "loaders/onnx/precision.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>
#include <string_view>

#include "loaders/onnx/float_pair.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"

namespace rondo::onnx {
namespace {

using enum OpCode;
using Doubles = std::vector<double>;

// The size that float32 data counts as. A product of two is then past kLarge.
constexpr double kDataSize = 40;
// From these sizes on, float32 is off by about 1e-4 and by about 0.1.
constexpr double kLarge = 0x1p10;
constexpr double kHuge = 0x1p20;
constexpr double kLargestWhole = 0x1p62;

// Lists of op types, each between spaces.
constexpr std::string_view kMoving =
    " Concat Expand Flatten Gather GatherElements GatherND Identity Reshape Slice Split Squeeze "
    "Tile Transpose Unsqueeze Where ";
constexpr std::string_view kChoosing = " Abs Clip Max Min Neg ReduceMax ReduceMin ";
constexpr std::string_view kComparing = " Equal Greater GreaterOrEqual Less LessOrEqual ";
constexpr std::string_view kRounding = " Ceil Floor Round ";
constexpr std::string_view kPeriodic = " Cos Mod Sin Tan ";
constexpr std::string_view kBounding = " Cos Erf Log LogSoftmax Sigmoid Sign Sin Softmax Tanh ";
constexpr std::string_view kLayers = " Conv ConvTranspose Einsum GRU Gemm LSTM MatMul RNN ";

Doubles ValuesOf(const Tensor& tensor) {
  const auto copy = [](const auto& values) { return Doubles(values.begin(), values.end()); };
  if (tensor.type == DType::kFloat64) return copy(tensor.values<double>());
  return IsIndex(tensor.type) ? copy(IntsOf(tensor)) : copy(tensor.values<float>());
}

template <class T>
Tensor Converted(const Tensor& tensor) {
  const Doubles values = ValuesOf(tensor);
  Tensor converted = MakeConstant(tensor.shape, std::vector<T>(values.begin(), values.end()));
  converted.name = tensor.name;
  return converted;
}

// `id` is `known`, rounded.
Stated Known(TensorId id, const Tensor& known) {
  Stated value{.id = id, .type = DType::kFloat64, .known = known};
  for (const double x : known.values<double>()) {
    value.exact &= static_cast<float>(x) == x || std::isnan(x);
    if (std::abs(x) <= FLT_MAX) value.size = std::max(value.size, std::abs(x));
  }
  return value;
}

bool AnyKnown(const Stated& value, bool (*test)(double)) {
  return value.known && std::any_of(value.known->values<double>().begin(),
                                    value.known->values<double>().end(), test);
}

bool IsNotWhole(double x) { return x != std::trunc(x) || std::abs(x) > kLargestWhole; }

// The ops of which constants are worked out in float64. One of one operand ignores `y`.
using Formula = double (*)(double x, double y);
Formula FormulaOf(std::string_view op_type) {
  static const std::map<std::string_view, Formula> formulas = {
      {"Abs", [](double x, double) { return std::abs(x); }},
      {"Add", [](double x, double y) { return x + y; }},
      {"Ceil", [](double x, double) { return std::ceil(x); }},
      {"Cos", [](double x, double) { return std::cos(x); }},
      {"Div", [](double x, double y) { return x / y; }},
      {"Exp", [](double x, double) { return std::exp(x); }},
      {"Floor", [](double x, double) { return std::floor(x); }},
      {"Log", [](double x, double) { return std::log(x); }},
      {"Mul", [](double x, double y) { return x * y; }},
      {"Neg", [](double x, double) { return -x; }},
      {"Pow", [](double x, double y) { return std::pow(x, y); }},
      {"Reciprocal", [](double x, double) { return 1 / x; }},
      {"Round", [](double x, double) { return std::nearbyint(x); }},
      {"Sin", [](double x, double) { return std::sin(x); }},
      {"Sqrt", [](double x, double) { return std::sqrt(x); }},
      {"Sub", [](double x, double y) { return x - y; }},
  };
  const auto found = formulas.find(op_type);
  return found == formulas.end() ? nullptr : found->second;
}

class PreciseReader {
 public:
  PreciseReader(Builder& b, const NodeProto& node, std::vector<Stated> inputs,
                const std::function<Ids(const Ids&)>& translate)
      : b_(b), node_(node), in_(std::move(inputs)), translate_(translate) {}

  std::vector<Stated> Read(const std::string& folder) {
    for (const TensorId id : Translate([](const Stated& x) { return x.id; })) out_.push_back({id});
    if (Is(" Cast CastLike ")) return {Cast()};
    if (Is(" Constant ConstantOfShape ")) return {Constant(folder)};
    if (Is(kMoving) && !Is(" Concat Where ") && IsHalf(in_[0].type)) {
      for (Stated& y : out_) y.type = in_[0].type;
    }
    if (std::none_of(in_.begin(), in_.end(), [](const Stated& x) { return x.is_double(); }))
      return out_;
    if (Is(kMoving)) {
      Move();
    } else if (!WorkOut() && !ComputeOnIntegers()) {
      ExpectEnoughDigits();
      Estimate();
      if (HasPairs()) ComputeOnPairs();
    }
    return out_;
  }

 private:
  bool Is(std::string_view list) const { return list.find(" " + node_.op_type + " ") != list.npos; }

  // Of the float64 inputs.
  template <class Test>
  bool All(Test test) const {
    return std::all_of(in_.begin(), in_.end(),
                       [&](const Stated& x) { return !x.is_double() || test(x); });
  }

  // With other tensors in place of the float64 inputs.
  template <class Substitute>
  Ids Translate(Substitute substitute) const {
    Ids ids;
    for (const Stated& x : in_) ids.push_back(x.is_double() ? substitute(x) : x.id);
    return translate_(ids);
  }

  static bool IsWhole(const Stated& x) {
    return x.known ? !AnyKnown(x, IsNotWhole) : x.whole != kNone && x.divisor == kNone;
  }
  TensorId Whole(const Stated& x) const {
    return x.known ? b_.Constant(Converted<std::int64_t>(*x.known)) : x.whole;
  }

  // Integer ops can move the bits of known elements.
  TensorId Bits(const Stated& x) const {
    return b_.Constant(MakeConstant(DType::kInt64, x.known->shape, x.known->data));
  }
  std::optional<Tensor> FromBits(TensorId bits) const {
    if (!b_.HasFixedValue(bits)) return std::nullopt;
    return MakeConstant(DType::kFloat64, b_.ExampleShape(bits), b_.Example(bits).data);
  }

  static bool Grows(const Stated& x) { return x.growth != Growth::kSteady; }
  static bool HasDigits(const Stated& x) { return x.exact || x.known || x.low != kNone; }
  bool HasPairs() const { return All(HasDigits) && std::any_of(in_.begin(), in_.end(), Grows); }

  FloatPair PairOf(const Stated& x) const {
    if (x.exact || !x.known) return {x.id, x.low};
    const Tensor& example = b_.Example(x.id);
    const Doubles high = ValuesOf(example.is_constant() ? example : Converted<float>(*x.known));
    Doubles rest = ValuesOf(*x.known);
    for (std::size_t i = 0; i < rest.size(); ++i)
      rest[i] = std::isfinite(high[i]) ? rest[i] - high[i] : 0;
    return {x.id, b_.Constant(Converted<float>(MakeConstant(x.known->shape, rest)))};
  }

  [[noreturn]] static void RefuseLoss(const char* reason) {
    Refuse(Unsupported("it needs float64, which Rondo does not compute in: float32 %s", reason));
  }

  Stated Constant(const std::string& folder) const {
    for (const Attribute& attribute : node_.attributes) {
      if (attribute.tensors.empty() ||
          DecodeType(attribute.tensors[0].element_type) != DType::kFloat64)
        continue;
      Stated value = Known(out_[0].id, DecodeExactly(attribute.tensors[0], folder));
      if (Is(" ConstantOfShape ")) value.known.reset();
      return value;
    }
    return out_[0];
  }

  Stated Cast() const {
    const Stated& x = in_[0];
    DType to = Is(" CastLike ") ? in_[1].type : DType::kFloat32;
    for (const Attribute& attribute : node_.attributes) {
      if (attribute.name == "to") to = DecodeType(attribute.ints[0]);
    }
    if (to == x.type && to != DType::kFloat32) return x;
    const DType computed = b_.Type(out_[0].id);
    // As in onnxruntime, a narrow float is rounded if it is cast again, and not for arithmetic.
    const TensorId id = IsHalf(x.type) ? Rounded(x) : x.id;
    if (to == DType::kFloat64) return Widened(id);
    if (x.is_double() && !IsReal(computed) && computed != DType::kBool)
      return {b_.Cast(Truncated(x), computed)};
    return {id == x.id ? out_[0].id : b_.Cast(id, computed), IsHalf(to) ? to : DType::kFloat32};
  }

  TensorId Rounded(const Stated& x) const {
    const TensorId narrow = b_.Cast(x.id, x.type);
    const bool stored = b_.IsStored(x.id) && b_.HasFixedValue(narrow);
    return stored ? b_.Constant(b_.Example(narrow)) : b_.Cast(narrow, DType::kFloat32);
  }

  Stated Widened(TensorId x) const {
    const DType type = b_.Type(x);
    const TensorId id = b_.Cast(x, DType::kFloat32);
    const TensorId source = IsIndex(type) ? x : id;
    Stated y{.id = id, .type = DType::kFloat64, .size = kDataSize};
    if (b_.Example(source).is_constant()) {  // At least at the example shapes.
      y = Known(id, Converted<double>(b_.Example(source)));
      if (b_.HasFixedValue(source)) return y;
      y.known.reset();
    } else if (IsIndex(type)) {
      y.exact = false;
      y.size = type == DType::kInt64 ? kLargestWhole : INT32_MAX;
    } else if (IsReal(type)) {
      y.growth = Growth::kScaled;
    }
    if (!IsReal(type)) y.whole = b_.Cast(x, DType::kInt64);
    return y;
  }

  TensorId Truncated(const Stated& x) const {
    const auto overflows = [](double value) { return !(std::abs(value) <= kLargestWhole); };
    if (x.known && !AnyKnown(x, overflows)) return Whole(x);
    if (x.whole != kNone) return x.divisor == kNone ? x.whole : b_.Op(kDiv, {x.whole, x.divisor});
    if (!x.exact && x.size > kHuge) RefuseLoss("is too coarse to give integers of this size");
    if (x.low == kNone) return x.id;
    const FloatPair whole = pairs_.Trunc(PairOf(x));
    return b_.Op(kAdd, {b_.Cast(whole.high, DType::kInt64), b_.Cast(whole.low, DType::kInt64)});
  }

  void Move() {
    Estimate();
    if (All([](const Stated& x) { return x.known.has_value(); })) {
      const Ids bits = Translate([&](const Stated& x) { return Bits(x); });
      for (std::size_t i = 0; i < out_.size(); ++i) {
        if (const std::optional<Tensor> known = FromBits(bits[i]))
          out_[i] = Known(out_[i].id, *known);
      }
    }
    if (!out_[0].known && All(IsWhole)) {
      const Ids wholes = Translate([&](const Stated& x) { return Whole(x); });
      for (std::size_t i = 0; i < out_.size(); ++i) out_[i].whole = wholes[i];
    }
    if (!out_[0].exact && HasPairs()) {
      const Ids lows = Translate([&](const Stated& x) { return pairs_.LowOrZeros(PairOf(x)); });
      for (std::size_t i = 0; i < out_.size(); ++i) out_[i].low = lows[i];
    }
  }

  // Of constants. The float32 nodes stay if they give as much, since they may read parameters.
  bool WorkOut() {
    const auto is_known = [](const Stated& x) { return x.known.has_value(); };
    if (!std::all_of(in_.begin(), in_.end(), is_known) || !b_.HasFixedValue(out_[0].id))
      return false;
    Shape shape = b_.ExampleShape(out_[0].id);
    Doubles values;
    if (Is(" Range ")) {
      const auto at = [&](int i) { return in_[i].known->values<double>()[0]; };
      const double count = std::ceil((at(1) - at(0)) / at(2));
      if (!(count <= shape[0] + kHuge)) return false;
      for (int i = 0; i < count; ++i) values.push_back(at(0) + i * at(2));
      shape = {static_cast<int>(values.size())};
    } else if (const Formula formula = FormulaOf(node_.op_type)) {
      const auto spread = [&](const Stated& operand) {
        return FromBits(
            b_.Op(kBroadcastTo, {Bits(operand), b_.Longs({shape.begin(), shape.end()})}));
      };
      const std::optional<Tensor> x = spread(in_.front()), y = spread(in_.back());
      if (!x || !y) return false;
      values = ValuesOf(*x);
      std::transform(values.begin(), values.end(), y->values<double>().begin(), values.begin(),
                     formula);
    } else {
      return false;
    }
    const Doubles rough = ValuesOf(b_.Example(out_[0].id));
    const auto is_near = [](double x, double y) {
      return std::abs(x - y) <= 0x1p-22 * std::abs(x);
    };
    const Tensor known = MakeConstant(shape, values);
    const bool stays =
        std::equal(values.begin(), values.end(), rough.begin(), rough.end(), is_near);
    out_[0] = stays ? Known(out_[0].id, known) : StatedConstant(b_, known);
    out_[0].exact &= !stays || rough == values;
    return true;
  }

  bool ComputeOnIntegers() {
    const Stated &x = in_.front(), &y = in_.back();
    TensorId whole = kNone, divisor = kNone;
    const double per = y.known && y.known->shape.size() == 1 ? 1 / y.known->values<double>()[0] : 0;
    if (All(IsWhole) && (Is(kChoosing) || Is(kComparing) || Is(" Add CumSum Mod ReduceSum Sub ") ||
                         (Is(" Mul ") && x.size * y.size <= kLargestWhole))) {
      // Those of an old Clip are float attributes.
      if (Is(" Clip ") && !node_.attributes.empty()) return false;
      whole = Translate([&](const Stated& operand) { return Whole(operand); })[0];
    } else if (Is(" Div ") && All(IsWhole)) {
      whole = Whole(x);
      divisor = Whole(y);
    } else if (Is(" Mul ") && IsWhole(x) && per > 1 && !IsNotWhole(per)) {
      whole = Whole(x);
      divisor = b_.Op(kReshape, {b_.Scalar(per, DType::kInt64), b_.Dims(y.id)});
    } else if (Is(" Add Sub ") && All([](const Stated& operand) {
                 return operand.divisor != kNone || IsWhole(operand);
               }) &&
               (IsWhole(x) || IsWhole(y))) {
      divisor = IsWhole(x) ? y.divisor : x.divisor;
      whole = Translate([&](const Stated& operand) {
        return IsWhole(operand) ? b_.Op(kMul, {Whole(operand), divisor}) : operand.whole;
      })[0];
    } else if (Is(kRounding) && x.whole != kNone && x.divisor == kNone) {
      whole = x.whole;
    } else if (Is(" Ceil Floor ") && x.whole != kNone) {
      const TensorId rest =
          b_.Op(kFloorMod, {Is(" Floor ") ? x.whole : b_.Op(kNeg, {x.whole}), x.divisor});
      whole = b_.Op(kDiv, {b_.Op(Is(" Floor ") ? kSub : kAdd, {x.whole, rest}), x.divisor});
    } else {
      return false;
    }
    if (Is(kComparing)) {
      out_[0].id = whole;
      return true;
    }
    Estimate();
    Stated& result = out_[0];
    // Small integers lose nothing in the float32 nodes, which may read parameters.
    if (!All([](const Stated& operand) { return operand.exact; }) || result.size > kHuge) {
      result.id = b_.Cast(whole, DType::kFloat32);
      if (divisor != kNone) result.id = b_.Op(kDiv, {result.id, b_.Cast(divisor, DType::kFloat32)});
    }
    result.exact = divisor == kNone && result.size <= kHuge;
    result.whole = whole;
    result.divisor = divisor;
    return true;
  }

  void ComputeOnPairs() {
    Stated& result = out_[0];
    if (result.exact && result.is_double()) return;
    const FloatPair x = PairOf(in_.front()), y = PairOf(in_.back());
    const Node* const producer = b_.Producer(result.id);
    FloatPair pair = {result.id};
    if (Is(" CumSum ReduceMax ReduceMean ReduceMin ReduceSum ")) {
      if (producer != nullptr && producer->input(0) == x.high)
        pair = pairs_.Reduce(Node(*producer), x);
    } else if (Is(kComparing) && (x.low != kNone || y.low != kNone)) {
      pair = {translate_(pairs_.Comparable(x, y))[0]};
    } else if (Is(" Add Sub ")) {
      pair = Is(" Add ") ? pairs_.Add(x, y) : pairs_.Sub(x, y);
    } else if (Is(" Div Mul ")) {
      pair = Is(" Div ") ? pairs_.Div(x, y) : pairs_.Mul(x, y);
    } else if (Is(" Abs Neg ")) {
      pair = Is(" Abs ") ? pairs_.Abs(x) : pairs_.Neg(x);
    } else if (Is(" Ceil Floor ")) {
      pair = Is(" Ceil ") ? pairs_.Neg(pairs_.Floor(pairs_.Neg(x))) : pairs_.Floor(x);
    } else if (Is(" Mod ")) {
      pair = pairs_.Sub(x, pairs_.Mul(pairs_.Trunc(pairs_.Div(x, y)), y));
    } else if (Is(" Sqrt ")) {
      pair = pairs_.Sqrt(x);
    } else if (Is(" Pow ") && b_.ConstantFloat(y.high) == 2 && b_.Rank(y.high) <= b_.Rank(x.high)) {
      pair = pairs_.Mul(x, x);
    } else if (Is(" Cos Log Sin ") && x.low != kNone) {
      pair = {Is(" Cos ") ? pairs_.Cos(x) : Is(" Log ") ? pairs_.Log(x) : pairs_.Sin(x)};
    }
    result.id = pair.high;
    result.low = pair.low;
  }

  void ExpectEnoughDigits() const {
    const auto overflows = [](double x) { return std::isfinite(x) && std::abs(x) > FLT_MAX; };
    const auto underflows = [](double x) { return x != 0 && static_cast<float>(x) == 0; };
    for (const Stated& x : in_) {
      if ((AnyKnown(x, overflows) && !Is(kChoosing) && !Is(kComparing)) ||
          (AnyKnown(x, underflows) && x.size < FLT_MIN)) {
        RefuseLoss("does not reach as far as its constant");
      }
    }
    if (All([](const Stated& x) { return x.exact; })) return;
    if (Is(" Div Log ") && All([](const Stated& x) { return x.growth == Growth::kExponential; }))
      RefuseLoss("does not reach as far as an exponential of the data");
    const bool is_coarse = !All([](const Stated& x) { return !Grows(x) || HasDigits(x); });
    const auto all_above = [&](double size) {
      return All([&](const Stated& x) { return x.size > size; });
    };
    const auto coarse_above = [&](double size) {
      return !All([&](const Stated& x) { return x.exact || x.size <= size; });
    };
    const bool may_cancel = All([](const Stated& x) { return Grows(x) || x.size > kLarge; });
    if ((Is(" Sub ") && (all_above(kLarge) || (is_coarse && may_cancel))) ||
        ((Is(kComparing) || Is(" Add ArgMax ArgMin LayerNormalization Sum ")) &&
         all_above(kHuge))) {
      RefuseLoss("would lose the difference between values this large");
    }
    if ((Is(kPeriodic) && (is_coarse || coarse_above(4 * kLarge))) ||
        (Is(kRounding) && coarse_above(kHuge)) || (Is(" If Loop Scan ") && coarse_above(kHuge)) ||
        Is(" Range ")) {
      RefuseLoss("is too coarse for its operand");
    }
  }

  Growth GrowthOfResult() const {
    Growth most = Growth::kSteady;
    for (const Stated& x : in_) most = std::max(most, x.growth);
    if (Is(" Exp ")) return most == Growth::kScaled ? Growth::kExponential : Growth::kSteady;
    if (Is(kBounding) || Is(kLayers) || (Is(" Div ") && !Grows(in_[0]))) return Growth::kSteady;
    const auto is_positive = [](const Stated& x) {
      return x.known && !AnyKnown(x, [](double value) { return value <= 0; });
    };
    const bool scales = Is(" Div Mul ") && std::any_of(in_.begin(), in_.end(), is_positive);
    return most == Growth::kScaled && !Is(kMoving) && !scales ? Growth::kComputed : most;
  }

  void Estimate() {
    double size = 0;
    for (const Stated& x : in_) size = std::max(size, x.size);
    const Stated &x = in_.front(), &y = in_.back();
    if (Is(" MatMul Mul ")) size = x.size * y.size;
    if (Is(" Div ")) size = y.known && y.size > 0 ? x.size / y.size : x.size;
    if (Is(" Pow ReduceSumSquare ")) size = x.size * x.size;
    if (Is(" Sqrt ")) size = std::sqrt(size);
    if (Is(" CumSum "))
      size *= std::max(kDataSize, static_cast<double>(b_.ExampleShape(x.id).size()));
    if (Is(" Mod ")) size = y.size;
    if (Is(kBounding)) size = 1;
    const bool exact = (Is(kMoving) || Is(kChoosing) || Is(kRounding)) &&
                       All([](const Stated& operand) { return operand.exact; });
    for (Stated& result : out_) {
      if (result.id != kNone && IsReal(b_.Type(result.id)))
        result = {.id = result.id,
                  .type = DType::kFloat64,
                  .exact = exact,
                  .size = size,
                  .growth = GrowthOfResult()};
    }
  }

  Builder& b_;
  PairArithmetic pairs_{b_};
  const NodeProto& node_;
  std::vector<Stated> in_;
  const std::function<Ids(const Ids&)>& translate_;
  std::vector<Stated> out_;
};

}  // namespace

Stated StatedConstant(Builder& b, const Tensor& constant) {
  if (constant.type != DType::kFloat64) return {b.Constant(constant)};
  return Known(b.Constant(Converted<float>(constant)), constant);
}

std::vector<Stated> ReadPrecisely(Builder& b, const NodeProto& node, std::vector<Stated> inputs,
                                  const std::string& folder,
                                  const std::function<Ids(const Ids&)>& translate) {
  return PreciseReader(b, node, std::move(inputs), translate).Read(folder);
}

}  // namespace rondo::onnx
