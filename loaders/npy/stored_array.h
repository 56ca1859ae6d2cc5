// An array that is read a part at a time, so that it need not fit in memory.

#ifndef RONDO_LOADERS_NPY_STORED_ARRAY_H_
#define RONDO_LOADERS_NPY_STORED_ARRAY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "loaders/npy/array.h"

namespace rondo {

// The contents of a file.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::size_t size() const = 0;
  // The range lies within size(). The result is valid until the next Read.
  virtual Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) = 0;
};

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(Bytes bytes) : bytes_(std::move(bytes)) {}

  std::size_t size() const override { return bytes_.size(); }
  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    return bytes_.view().subspan(offset, count);
  }

 private:
  Bytes bytes_;
};

// Row-major, in this machine's byte order. Copies share the source, and so are for one thread.
class StoredArray {
 public:
  StoredArray() : StoredArray(Array{}) {}
  explicit StoredArray(const Array& array)
      : StoredArray(array.type, array.shape, std::make_shared<MemorySource>(array.data), 0) {}
  // The elements run from `offset` to the end of the source.
  StoredArray(DType type, std::vector<std::int64_t> shape, std::shared_ptr<ByteSource> source,
              std::size_t offset)
      : type_(type), shape_(std::move(shape)), source_(std::move(source)), offset_(offset) {}

  DType type() const { return type_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::size_t size() const { return (source_->size() - offset_) / SizeOf(type_); }
  // The leading dimension. A scalar has one row.
  std::size_t rows() const { return shape_.empty() ? 1 : shape_[0]; }

  // The result is valid until the next Read.
  Result<Elements> Read(std::size_t first, std::size_t count) const {
    const std::size_t width = SizeOf(type_);
    RONDO_ASSIGN(const std::span<const std::byte> bytes,
                 source_->Read(offset_ + first * width, count * width));
    return Elements{type_, shape_, first, bytes};
  }

  // Gives all elements to `visit`, which returns a Status, in parts that are multiples of `unit`.
  template <class Visit>
  Status ForEachPart(Visit visit, std::size_t unit = 1) const {
    const std::size_t most = (kPartElements / unit + 1) * unit;
    for (std::size_t first = 0, total = size(); first < total; first += most) {
      RONDO_ASSIGN(const Elements part, Read(first, std::min(most, total - first)));
      RONDO_TRY(visit(part));
    }
    return {};
  }

 private:
  static constexpr std::size_t kPartElements = 1 << 16;

  DType type_;
  std::vector<std::int64_t> shape_;
  std::shared_ptr<ByteSource> source_;
  std::size_t offset_;
};

}  // namespace rondo

#endif  // RONDO_LOADERS_NPY_STORED_ARRAY_H_
