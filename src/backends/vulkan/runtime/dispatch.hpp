// One launch of a shader.
#pragma once

#include <bit>
#include <cstring>

#include "core/integers.hpp"
#include "kernels/array/walk.hpp"
#include "ops/staging.hpp"
#include "vulkan/runtime/arguments.hpp"
#include "vulkan/runtime/runtime.hpp"

namespace frit::vulkan {

inline constexpr int kThreads = 256;
/// From this many elements on, a pipeline is compiled for the very dtypes. Smaller work shares one for all.
inline constexpr int64_t kLarge = 1 << 18;

/// One launch. It notes the tensors that the arguments are made from, to know which barriers the launch needs.
class Dispatch {
 public:
  explicit Dispatch(const Run& run, DType lane = DType::f32) : run_(run), variant_{{}, lane, {}} {}

  /// The shader sees the dtype `as`, if that is given.
  shaders::View reads(const Tensor& x, std::optional<DType> as = {}) { return view(x, as, false); }
  shaders::View writes(const Tensor& x, std::optional<DType> as = {}) { return view(x, as, true); }
  shaders::Faults faults() const { return {Target::current().faults, operator_tag(run_.called)}; }
  /// Without a table, each sequence has one page.
  shaders::Paging paging(const Tensor& cache, const Tensor& table) {
    return {reads(table), table ? table.size(1) : 1, cache ? cache.size(2) : 0, cache ? cache.size(0) : 0, faults()};
  }
  /// The address of the device's counters.
  int64_t counters(bool used);
  static int64_t codebooks() { return static_cast<int64_t>(Target::current().codebooks); }

  /// For a shader that is much quicker to compile for the very dtypes than for all.
  void specialise() { is_large_ = true; }
  /// For a shader with `CHOSEN_THREADS`. The count is a multiple of the adapter's warp size.
  void set_threads(int count) { variant_.constants[kThreadsConstant] = count; }
  /// A shader that is compiled in several forms has a name for each.
  void set_form(std::string_view name) { variant_.shader = name; }
  /// Specialisation constants, with the numbers after those of the options.
  void set_program(std::vector<uint32_t> words) { variant_.program = std::move(words); }

  template <class Shader>
  void launch(int64_t groups, const Shader& shader) {
    std::span bytes = std::as_bytes(std::span<const Shader>(&shader, 1));
    if constexpr (requires { shader.options; }) {
      static_assert(sizeof shader.options <= sizeof variant_.constants - kFirstOption * sizeof(uint32_t));
      std::memcpy(&variant_.constants[kFirstOption], &shader.options, sizeof shader.options);
      bytes = bytes.first(offsetof(Shader, options));
    }
    static_assert(sizeof groups + sizeof shader <= kMaxArgumentBytes);
    if (variant_.shader.empty()) set_form(Shader::kShader);
    record(groups, bytes);
  }
  template <class Shader>
  void launch_threads(int64_t count, const Shader& shader) {
    launch(ceil_div(count, kThreads), shader);
  }

 private:
  shaders::View view(const Tensor& x, std::optional<DType> as, bool written);
  void record(int64_t groups, std::span<const std::byte> arguments);

  const Run& run_;
  Variant variant_;
  std::array<Access, 16> accesses_{};
  /// The first views each take one of the constants below `kFullSubgroupsConstant`.
  size_t views_ = 0;
  size_t accessed_ = 0;
  bool is_large_ = false;
};

inline shaders::Seed for_shader(Seed seed) { return {seed.value, reinterpret_cast<intptr_t>(seed.offset)}; }
inline shaders::Walk for_shader(const kernels::Walk& walk) { return std::bit_cast<shaders::Walk>(walk); }

/// Whether a tensor, if it is there, has rows of whole `values` that start at multiples of 16 bytes.
inline bool is_aligned(const Tensor& x, int values = 8) {
  return !x || is_block(x.dtype()) || (x.size(-1) % values == 0 && ops::has_dense_rows(x, 16));
}

/// A weight's layout, as blocks.glsl numbers them.
inline uint32_t layout_of(const Tensor& weight) {
  return weight ? static_cast<uint32_t>(weight.dtype()) + (weight.is_packed() ? 128 : 0) : 0;
}

/// What a shader computes values of `dtype` in.
inline DType lane_of(DType dtype) { return is_float(dtype) ? result_type(dtype, DType::f32) : DType::i64; }

/// Whether runs of four elements are each one aligned access, given the bits of every place where a run may start.
inline bool fits_fours(DType dtype, int64_t step, uintptr_t starts) {
  return step == info(dtype).bytes && starts % std::min<int64_t>(4 * step, 16) == 0;
}

}  // namespace frit::vulkan
