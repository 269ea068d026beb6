#include "cells.hpp"

#include <charconv>
#include <cmath>
#include <functional>

namespace frit::nu {
namespace {

constexpr double kMostInRange = 1 << 26;

struct Range {
  Scalar start;
  Scalar step;
  std::optional<Scalar> end;
  bool inclusive;
};

Scalar parsed(std::string_view text) {
  int64_t whole = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, whole).ptr == end) return whole;
  double real = NAN;
  std::from_chars(text.data(), end, real);
  return real;
}

/// Older versions of Nu send a range's parts, and newer ones its text: "1..5", "1..3..<9".
Range range_in(Node range) {
  if (range.size() > 0) {
    const auto number = [&](Node x) { return range.tag() == "IntRange" ? Scalar(x.integer()) : Scalar(x.real()); };
    const Node end = range.body()["end"];
    return {number(range.body()["start"]), number(range.body()["step"]),
            end.body() ? std::optional(number(end.body())) : std::nullopt, end.tag() == "Included"};
  }
  const std::string_view text = range.text();
  const size_t first = text.find("..");
  const size_t last = text.rfind("..");
  const std::string_view bound = text.substr(std::min(last + 2, text.size()));
  Range parts{parsed(text.substr(0, first)), 1, std::nullopt, !bound.starts_with('<')};
  if (!bound.empty()) parts.end = parsed(bound.substr(parts.inclusive ? 0 : 1));
  if (first != last) {
    const Scalar next = parsed(text.substr(first + 2, last - first - 2));
    parts.step = next.is_real() || parts.start.is_real() ? Scalar(next.real() - parts.start.real())
                                                         : Scalar(next.integer() - parts.start.integer());
  } else if (parts.end && (parts.end->real() < parts.start.real() ||
                           (!parts.end->is_real() && parts.end->integer() < parts.start.integer()))) {
    parts.step = -1;
  }
  return parts;
}

/// By adding the step again and again, as Nu does.
template <class T>
std::vector<Scalar> count_through(T value, T step, T end, bool inclusive) {
  std::vector<Scalar> numbers;
  for (; (step > 0 ? value < end : value > end) || (inclusive && value == end); value += step) {
    numbers.emplace_back(value);
    const T room = step > 0 ? std::numeric_limits<T>::max() - step : std::numeric_limits<T>::lowest() - step;
    if ((step > 0 ? value > room : value < room) || value + step == value) break;
  }
  return numbers;
}

std::vector<Scalar> numbers_of(const Range& range) {
  if (range.start.is_real() || range.step.is_real() || range.end->is_real())
    return count_through(range.start.real(), range.step.real(), range.end->real(), range.inclusive);
  return count_through(range.start.integer(), range.step.integer(), range.end->integer(), range.inclusive);
}

bool is_empty_cell(Node value) {
  return is_nothing(value) ||
         (value.tag() == "String" && content(value).text().find_first_not_of(" \t\r") == std::string_view::npos);
}

std::optional<bool> truth_in(std::string_view text) {
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  return std::nullopt;
}

class Lister {
 public:
  Lister(const Tensor& tensor, const Values& values, const std::optional<std::vector<std::string>>& columns)
      : tensor_(tensor), values_(values), columns_(columns) {
    const Tensor host = tensor.to(Device::cpu());
    if (is_float(host.dtype())) reals_ = host.to_vector<double>();
    if (!is_float(host.dtype())) integers_ = host.to_vector<int64_t>();
    if (host.dtype() == DType::u64) host.read(integers_.data(), host.bytes());
  }

  Packed next(int axis) {
    if (axis == tensor_.rank()) return number(at_++);
    if (columns_ && axis + 1 == tensor_.rank()) {
      Packed::Entries entries;
      for (const std::string& name : *columns_) entries.emplace_back(name, number(at_++));
      return values_.record(entries);
    }
    std::vector<Packed> items(tensor_.size(axis));
    for (Packed& item : items) item = next(axis + 1);
    return values_.list(items);
  }

 private:
  Packed number(size_t i) const {
    if (is_float(tensor_.dtype())) return values_.real(reals_[i]);
    if (tensor_.dtype() == DType::u64 && integers_[i] < 0)
      refuse("{} is too large for a Nu integer: use `frit cast f64`", static_cast<uint64_t>(integers_[i]));
    return tensor_.dtype() == DType::boolean ? values_.boolean(integers_[i] != 0) : values_.integer(integers_[i]);
  }

  const Tensor& tensor_;
  const Values& values_;
  const std::optional<std::vector<std::string>>& columns_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
  size_t at_ = 0;
};

}  // namespace

std::string Cells::place() const {
  std::string text;
  for (size_t depth = 0; depth < path_.size(); ++depth) {
    const Step& step = path_[depth];
    text += depth > 0 ? ", " : "";
    text += step.column.data() != nullptr ? fmt::format("column '{}'", step.column)
                                          : fmt::format("{} {}",
                                                        depth == 0   ? "row"
                                                        : depth == 1 ? "column"
                                                                     : "item",
                                                        step.index);
  }
  return text.empty() ? "the value" : text;
}

void Cells::expect_extent(size_t count) {
  const auto depth = static_cast<int>(path_.size());
  if (depth == shape_.rank()) {
    if (rank_is_known_) refuse("{} is a list, expected a number as in the first row", place());
    if (depth == kMaxRank) refuse("lists are nested more than {} deep", kMaxRank);
    shape_.push_back(static_cast<int64_t>(count));
    rank_is_known_ = count == 0;
  }
  if (shape_[depth] == static_cast<int64_t>(count)) return;
  refuse("{} has {} values, expected {} as in the first row: column {} is {}", place(), count, shape_[depth],
         std::min<size_t>(count, shape_[depth]), count < static_cast<size_t>(shape_[depth]) ? "missing" : "extra");
}

void Cells::add_items(size_t count, const auto& item_at) {
  expect_extent(count);
  for (path_.push_back({0, {}}); path_.back().index < count; ++path_.back().index) item_at(path_.back().index);
  path_.pop_back();
}

void Cells::add_record(Node record) {
  if (!path_.empty() && path_.back().column.data() != nullptr) refuse("{} is a record, expected a number", place());
  if (!columns_) columns_ = record;
  const auto require_columns = [this](Node of, Node in, const char* fault) {
    for (size_t i = 0; i < of.size(); ++i) {
      if (in.key_at(i) != of.key_at(i) && !in[of.key_at(i)])
        refuse("{} {} column '{}', unlike the first row", place(), fault, of.key_at(i));
    }
  };
  require_columns(columns_, record, "lacks");
  require_columns(record, columns_, "has a");
  add_items(record.size(), [&](size_t i) {
    const std::string_view name = path_.back().column = columns_.key_at(i);
    add(record.key_at(i) == name ? record.at(i) : record[name]);
  });
}

void Cells::add_range(Node range) {
  const Range parts = range_in(range);
  if (!parts.end) refuse("{} is a range without an end", place());
  if (!((parts.end->real() - parts.start.real()) / parts.step.real() <= kMostInRange))
    refuse("{} is a range of more than {} values: use `frit arange`", place(), kMostInRange);
  const std::vector<Scalar> numbers = numbers_of(parts);
  add_items(numbers.size(), [&](size_t i) { add_number(numbers[i]); });
}

void Cells::add_number(Scalar number) {
  if (std::ssize(path_) != shape_.rank()) refuse("{} is a number, expected a list as in the first row", place());
  rank_is_known_ = true;
  if (number.is_real()) kind_ = DType::f64;
  if (number.dtype() == DType::i64 && kind_ == DType::boolean) kind_ = DType::i64;
  numbers_.push_back(number);
}

void Cells::add(Node value) {
  if (const std::optional<Scalar> number = number_in(value)) return add_number(*number);
  const Node held = content(value);
  if (value.tag() == "List") return add_items(held.size(), [&](size_t i) { add(held.at(i)); });
  if (value.tag() == "Record") return add_record(held);
  if (value.tag() == "Range") return add_range(held);
  const bool is_text = value.tag() == "String";
  if (const std::optional<bool> truth = is_text ? truth_in(held.text()) : std::nullopt) return add_number(*truth);
  const bool is_missing = is_empty_cell(value) || (is_text && std::ranges::count(missing_.texts, held.text()) > 0);
  if (!is_missing || path_.empty()) {
    const char* hint = !is_text || path_.empty() ? ""
                       : held.text().starts_with(' ') || held.text().ends_with(' ')
                           ? ": `from csv --trim all` drops spaces"
                           : ": `frit from-nu --missing TEXT` takes it for a gap";
    refuse("{} is {}, expected a number{}", place(), described(value), hint);
  }
  if (!missing_.fill) refuse("{} is empty: `frit from-nu --missing VALUE` fills such cells", place());
  add_number(*missing_.fill);
}

Cells::Cells(Node value, Missing missing) : missing_(std::move(missing)) {
  add(value);
  if (numbers_.empty()) kind_ = DType::i64;
}

Cells::Cells(std::span<const Node> items, Missing missing) : missing_(std::move(missing)) {
  add_items(items.size(), [&](size_t i) { add(items[i]); });
  if (numbers_.empty()) kind_ = DType::i64;
}

Tensor Cells::to_tensor(DType dtype) const {
  if (is_block(dtype)) refuse("{} is a block format: make an f32 tensor, and use `frit quantize`", name(dtype));
  if (is_float(dtype) || dtype == DType::boolean) {
    std::vector<double> reals(numbers_.size());
    std::transform(numbers_.begin(), numbers_.end(), reals.begin(), std::mem_fn(&Scalar::real));
    return Tensor::from_host(reals.data(), shape_, DType::f64, Device::cpu()).astype(dtype);
  }
  std::vector<int64_t> integers;
  for (Scalar number : numbers_) {
    const double real = number.real();
    if (number.is_real() && std::trunc(real) == real && std::abs(real) < 0x1p63) number = static_cast<int64_t>(real);
    if (!number.fits(dtype)) refuse("element {} is {}, which {} cannot hold", integers.size(), real, name(dtype));
    integers.push_back(number.integer());
  }
  return Tensor::from_host(integers.data(), shape_, DType::i64, Device::cpu()).astype(dtype);
}

int64_t listed_size(const Tensor& tensor) {
  Shape lists;
  for (int axis = 0; axis < tensor.rank() && tensor.size(axis) > 0; ++axis) lists.push_back(tensor.size(axis));
  return lists.elements();
}

Packed to_nu(const Tensor& tensor, const Values& values, int64_t limit,
             const std::optional<std::vector<std::string>>& columns) {
  if (is_block(tensor.dtype())) refuse("{} is a block format: use `frit dequantize` first", name(tensor.dtype()));
  if (listed_size(tensor) > limit) {
    refuse(
        "shape {} is more than the limit of {} values in Nu: save it with `frit to-npy`, or pipe it to `frit into-nu "
        "--limit`",
        tensor.shape().str(), limit);
  }
  return Lister(tensor, values, columns).next(0);
}

}  // namespace frit::nu
