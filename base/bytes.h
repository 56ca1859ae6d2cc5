// Read-only bytes that are cheap to copy.

#ifndef RONDO_BASE_BYTES_H_
#define RONDO_BASE_BYTES_H_

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace rondo {

// Either borrows memory that outlives it, such as flash, or shares ownership of it.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::span<const std::byte> view, std::shared_ptr<const void> owner = nullptr)
      : view_(view), owner_(std::move(owner)) {}

  static Bytes Own(std::vector<std::byte> bytes);
  static Bytes Copy(std::span<const std::byte> bytes);

  // A part of these bytes, with the same owner. It is a copy if the part would not be aligned.
  Bytes Slice(std::span<const std::byte> part, std::size_t alignment) const;

  const std::byte* data() const { return view_.data(); }
  std::size_t size() const { return view_.size(); }
  std::span<const std::byte> view() const { return view_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  std::span<const std::byte> view_;
  std::shared_ptr<const void> owner_;
};

}  // namespace rondo

#endif  // RONDO_BASE_BYTES_H_
