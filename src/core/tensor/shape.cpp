#include "frit/shape.hpp"

#include "core/integers.hpp"

namespace frit {
namespace {

void require_rank(size_t rank) { require(rank <= kMaxRank, "rank {} is above the limit of {}", rank, kMaxRank); }

}  // namespace

Shape::Shape(std::span<const int64_t> values) : rank_(static_cast<int>(values.size())) {
  require_rank(values.size());
  std::copy(values.begin(), values.end(), values_.begin());
}

void Shape::insert(int index, int64_t value) {
  require_rank(rank_ + 1);
  for (int i = rank_; i > index; --i) values_[i] = values_[i - 1];
  values_[index] = value;
  ++rank_;
}

Shape Shape::with(int index, int64_t value) const {
  Shape result = *this;
  result[index] = value;
  return result;
}

Shape Shape::without(int index) const {
  Shape result = *this;
  --result.rank_;
  for (int i = index < 0 ? index + rank_ : index; i < result.rank_; ++i) result.values_[i] = values_[i + 1];
  return result;
}

int64_t Shape::elements() const {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t extent : *this) {
    require(extent >= 0, "shape {} has a negative extent", *this);
    empty = empty || extent == 0;
    product = checked_product(product, std::max<int64_t>(extent, 1));
  }
  return empty ? 0 : product;
}

std::string Shape::str() const {
  std::string text = "[";
  for (int i = 0; i < rank_; ++i) text += (i == 0 ? "" : ", ") + std::to_string(values_[i]);
  return text + "]";
}

}  // namespace frit
