#include "loaders/circle/builtins.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "ops/attributes.h"

namespace rondo::circle {
namespace {

constexpr Builtin kBuiltins[] = {
#define RONDO_BUILTIN(id, code, options, op, ...) {Code::k##id, options, OpCode::op},
#include "loaders/circle/builtin_list.inc"
#undef RONDO_BUILTIN
};

// Indexed by DType.
constexpr std::int8_t kFileTypes[] = {0, 10, 1, 18, 9, 3, 7, 2, 4, 6};

// "<code>=<name>", between spaces. One string is a third of the size of a table.
constexpr char kUnreadBuiltins[] =
    " -9=ATTENTION -8=RUN_MODEL -7=ROPE -4=BCQ_GATHER -3=BCQ_FULLY_CONNECTED 5=DEPTH_TO_SPACE"
    " 10=HASHTABLE_LOOKUP 13=LOCAL_RESPONSE_NORMALIZATION 15=LSH_PROJECTION 23=RESIZE_BILINEAR"
    " 26=SPACE_TO_DEPTH 27=SVDF 29=CONCAT_EMBEDDINGS 30=SKIP_GRAM 31=CALL"
    " 33=EMBEDDING_LOOKUP_SPARSE 51=DELEGATE 68=SPARSE_TO_DENSE 80=FAKE_QUANT"
    " 97=RESIZE_NEAREST_NEIGHBOR 103=UNIQUE 109=WHERE 112=REVERSE_SEQUENCE 113=MATRIX_DIAG"
    " 115=MATRIX_SET_DIAG 120=NON_MAX_SUPPRESSION_V4 121=NON_MAX_SUPPRESSION_V5 122=SCATTER_ND"
    " 124=DENSIFY 125=SEGMENT_SUM 132=CONV_3D"
    " 136=HASHTABLE 137=HASHTABLE_FIND 138=HASHTABLE_IMPORT 139=HASHTABLE_SIZE"
    " 141=CONV_3D_TRANSPOSE 145=BROADCAST_ARGS 146=RANDOM_STANDARD_NORMAL 147=BUCKETIZE"
    " 148=RANDOM_UNIFORM 149=MULTINOMIAL 153=UNSORTED_SEGMENT_PROD 154=UNSORTED_SEGMENT_MAX"
    " 155=UNSORTED_SEGMENT_SUM 157=UNSORTED_SEGMENT_MIN 159=BITCAST 160=BITWISE_XOR"
    " 161=RIGHT_SHIFT 203=DILATE 205=REDUCE_WINDOW ";
constexpr int kFirstStableHlo = 162;
constexpr int kLastStableHlo = 209;

template <class... Rest>
constexpr unsigned MarksAmong(Rest... rest) {
  const auto bit = [](auto item) {
    if constexpr (std::is_same_v<decltype(item), Mark>) return 1U << item;
    return 0U;
  };
  return (bit(rest) | ...);
}

}  // namespace

bool HasMark(Code code, Mark mark) {
#define RONDO_BUILTIN(id, number, table, op, ...) \
  __VA_OPT__(if (code == Code::k##id) return (MarksAmong(__VA_ARGS__) >> mark & 1) != 0;)
#include "loaders/circle/builtin_list.inc"
#undef RONDO_BUILTIN
  return false;
}

const Builtin* FindBuiltin(int code) {
  for (const Builtin& builtin : kBuiltins) {
    if (static_cast<int>(builtin.code) == code) return &builtin;
  }
  return nullptr;
}

const Builtin* FindBuiltin(OpCode op) {
  for (const Builtin& builtin : kBuiltins) {
    if (builtin.op == op) return &builtin;
  }
  return nullptr;
}

std::string NameOfUnreadBuiltin(int code) {
  const std::string key = Format(" %d=", code);
  if (const char* entry = std::strstr(kUnreadBuiltins, key.c_str())) {
    const char* name = entry + key.size();
    return {name, std::strcspn(name, " ")};
  }
  const bool stable_hlo = code >= kFirstStableHlo && code <= kLastStableHlo;
  return Format("%s operator %d", stable_hlo ? "StableHLO" : "builtin", code);
}

InputRounding RoundingOfConvolution(Code code, const Quantization& filter) {
  const std::vector<float>& scales = filter.scales;
  const bool one_scale = std::count(scales.begin(), scales.end(), scales[0]) == std::ssize(scales);
  return code == Code::kConv && one_scale ? InputRounding::kSymmetric : InputRounding::kAsymmetric;
}

int FileTypeOf(DType type) { return kFileTypes[static_cast<int>(type)]; }

std::optional<DType> TypeFromFile(int file_type) {
  for (int i = 0; i < std::ssize(kFileTypes); ++i) {
    if (kFileTypes[i] == file_type) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace rondo::circle
