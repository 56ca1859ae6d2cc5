// The attributes of FAKE_QUANT.

#ifndef RONDO_OPS_ELEMENTWISE_FAKE_QUANT_H_
#define RONDO_OPS_ELEMENTWISE_FAKE_QUANT_H_

namespace rondo {

// The values scale (code - zero_point), for the codes from `lowest` to `highest`.
struct GridAttributes {
  float scale = 1;
  int zero_point = 0;
  int lowest = 0;
  int highest = 255;

  bool operator==(const GridAttributes& other) const = default;
};

}  // namespace rondo

#endif  // RONDO_OPS_ELEMENTWISE_FAKE_QUANT_H_
