#include "kernels/integer/packing.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernels/targets.h"

#if RONDO_X86_TARGETS
#include <cpuid.h>
#elif RONDO_NEON_TARGET && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace rondo::kernels {
namespace {

constinit std::atomic<bool> byte_products_allowed = true;

// The dispatch has seen to it that the system saves the registers of each width.
ByteProducts DetectByteProducts() {
  ByteProducts found;
#if RONDO_X86_TARGETS
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0) return found;
  found.at_512 = (ecx >> 11 & 1) != 0;
  const bool has_more = eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0;
  found.at_256 = has_more && (eax >> 4 & 1) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  found.at_128 = true;
#elif RONDO_NEON_TARGET && defined(__linux__)
  found.at_128 = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return found;
}

}  // namespace

const ByteProducts& ByteProductsOfCore() {
  static constexpr ByteProducts kNone;
  static const ByteProducts found = DetectByteProducts();
  return byte_products_allowed.load(std::memory_order_relaxed) ? found : kNone;
}

void AllowByteProducts(bool allowed) { byte_products_allowed = allowed; }

std::size_t PackedBytes(const CodeMatrix& matrix) {
  const CodePanels panels(matrix);
  return (panels.StartOf(panels.outputs) + 63) / 64 * 64;
}

void PackCodes(const CodeMatrix& matrix, const std::int8_t* weights, std::byte* packed) {
  if (!RONDO_HAS_VECTORS) return;
  const CodePanels panels(matrix);
  const int panel_outputs = kCodePanelVectors * matrix.lanes;
  std::memset(packed, 0, PackedBytes(matrix));
  for (int row = 0; row < matrix.sections * matrix.outputs; ++row, weights += matrix.depth) {
    const int output = row / matrix.outputs * matrix.section_stride() + row % matrix.outputs;
    const int first = output / panel_outputs * panel_outputs;
    const std::size_t width = std::min(panel_outputs, panels.outputs - first);
    auto* quads =
        reinterpret_cast<std::int8_t*>(packed + panels.StartOf(first)) + 4 * (output - first);
    std::uint32_t sum = 0;
    for (int i = 0; i < matrix.depth; ++i) {
      quads[i / 4 * 4 * width + i % 4] = weights[i];
      sum += static_cast<std::uint32_t>(weights[i]);
    }
    reinterpret_cast<std::uint32_t*>(packed)[output] = sum;
  }
}

}  // namespace rondo::kernels
