// Between Nu's lists and tables, and the elements of a tensor.
#pragma once

#include <span>

#include "frit/tensor.hpp"
#include "value.hpp"

namespace frit::nu {

/// The cells that have no value: the empty ones, and those with one of `texts`.
struct Missing {
  /// What stands in for them. Without it they are errors.
  std::optional<Scalar> fill{};
  std::vector<std::string> texts{};
};

/// The numbers of a value, in row-major order. Rows and columns are counted from 0 in errors, as in a cell path.
class Cells {
 public:
  /// A number, a range, a record or a nested list. The texts true and false are booleans, as a CSV file has them.
  explicit Cells(Node value, Missing missing = {});
  /// The items of a stream.
  explicit Cells(std::span<const Node> items, Missing missing = {});

  /// bool, i64 or f64: the narrowest that holds them all.
  DType kind() const { return kind_; }
  /// On the CPU. A number that an integer dtype cannot hold is refused.
  Tensor to_tensor(DType dtype) const;

 private:
  struct Step {
    size_t index;
    std::string_view column;
  };

  void add(Node value);
  void add_items(size_t count, const auto& item_at);
  void add_record(Node record);
  void add_range(Node range);
  void add_number(Scalar number);
  void expect_extent(size_t count);
  std::string place() const;

  Missing missing_;
  std::vector<Scalar> numbers_;
  DType kind_ = DType::boolean;
  Shape shape_;
  bool rank_is_known_ = false;
  /// The first record, whose order of columns the others are read in.
  Node columns_;
  std::vector<Step> path_;
};

/// `into-nu` refuses more values than this, unless it is given another limit.
inline constexpr int64_t kListLimit = 1 << 22;

/// How many values the tensor is in Nu. Empty lists count too.
int64_t listed_size(const Tensor& tensor);

/// A number or a nested list. With `columns`, the innermost lists are records.
Packed to_nu(const Tensor& tensor, const Values& values, int64_t limit = kListLimit,
             const std::optional<std::vector<std::string>>& columns = {});

}  // namespace frit::nu
