// Values, names and users' text, as C++ source.

#ifndef RONDO_SDK_HOST_COMPILE_SPELLING_H_
#define RONDO_SDK_HOST_COMPILE_SPELLING_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/dtype.h"

namespace rondo::emit {

// The name in what SignatureWith returned, as it is known inside namespace rondo.
std::string NameIn(std::string_view signature);

// The initialiser of the value at `data`, which has this layout (engine/layout.h).
std::string SpellValue(std::string_view layout, const std::byte* data);
std::size_t SizeOfLayout(std::string_view layout);
// The initialisers of an array of such values, in lines.
std::string SpellArray(std::string_view layout, std::span<const std::byte> data);

// The layout of one element, and its type in C. Halves are their bits.
const char* LayoutOf(DType type);
const char* CTypeOf(DType type);

// In quotes, in printable ASCII and cut short if need be, so that it can only be text in a comment.
std::string Quoted(std::string_view text);

std::string Joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

// The pattern with each "net_" and "NET_" that starts a word given the model's name instead.
std::string Named(std::string_view pattern, const std::string& name);

}  // namespace rondo::emit

#endif  // RONDO_SDK_HOST_COMPILE_SPELLING_H_
