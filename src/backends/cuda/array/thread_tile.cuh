// A thread's share of an array operator: four groups of neighbouring elements, in any dtype and layout. A group is 16
// bytes of the type `T` that is computed in, so a warp's accesses are whole and adjacent, and four are in flight.
#pragma once

#include "cuda/runtime/vec8.cuh"
#include "kernels/array/walk.hpp"
#include "kernels/formats/number.hpp"

namespace frit::cuda {

inline constexpr int kGroups = 4;
inline constexpr int kTileThreads = 256;

template <class T>
inline constexpr int kGroupOf = 16 / sizeof(T);
template <class T>
inline constexpr int kThreadTileOf = kGroups* kGroupOf<T>;

enum class Access : uint8_t { groups, elements, repeated, number };

/// How one operand is stored.
struct Layout {
  Layout() = default;
  /// `alignment` has the bits of every address and stride that a group may start at.
  Layout(DType stored, int group, int64_t element_step, uintptr_t alignment)
      : dtype(stored), bytes(info(stored).bytes), step(element_step) {
    access = step == 0                                           ? Access::repeated
             : step == bytes && alignment % (group * bytes) == 0 ? Access::groups
                                                                 : Access::elements;
  }

  DType dtype;
  uint8_t bytes;
  Access access;
  int64_t step;
  /// From one of a thread's groups to the next.
  int64_t group_step = 0;
  uint64_t number = 0;
};

/// Which elements of a thread tile exist.
template <class T>
struct Presence {
  static constexpr int kGroup = kGroupOf<T>;
  static constexpr uint32_t kAll = (1U << kThreadTileOf<T>)-1;

  /// Group g starts `g * gap` elements into a line that has `left` more.
  __device__ static Presence along(int64_t left, int gap) {
    if (left >= (kGroups - 1) * gap + kGroup) return {kAll, true};
    Presence some{0, true};
    const int rest = max(left, int64_t{0});
    for (int g = 0; g < kGroups; ++g) some.add(g, rest - g * gap);
    return some;
  }
  /// Group g is in line `g * gap` of `lines`, and each line has `columns` more.
  __device__ static Presence down(int64_t lines, int gap, int64_t columns) {
    if (lines > (kGroups - 1) * gap && columns >= kGroup) return {kAll, true};
    Presence some{0, true};
    for (int g = 0; g < kGroups; ++g) some.add(g, g * gap < lines ? min(max(columns, int64_t{0}), int64_t{kGroup}) : 0);
    return some;
  }

  __device__ void add(int g, int count) {
    bits |= ((1U << min(max(count, 0), kGroup)) - 1) << g * kGroup;
    whole_groups = whole_groups && (count <= 0 || count >= kGroup);
  }
  __device__ bool has(int g, int e = 0) const { return (bits >> (g * kGroup + e) & 1) != 0; }
  __device__ bool is_full() const { return bits == kAll; }

  uint32_t bits;
  bool whole_groups;
};

/// The bytes of a thread tile. Moving and converting are separate steps, so that several thread tiles can be in flight.
template <class T>
class ThreadTile {
 public:
  static constexpr int kGroup = kGroupOf<T>;
  using Values = T[kThreadTileOf<T>];

  /// What is absent reads as zero, unless one value is repeated. A kernel that knows its access to be by whole groups
  /// says so, and is spared the registers that the other ways take. It also gets whatever lies in the rest of a line's
  /// last group, which is aligned and so cannot reach another page.
  template <bool kWholeGroups = false>
  __device__ void fetch(const Layout& layout, const std::byte* at, Presence<T> present) {
    for (auto& group : words_) group[0] = group[1] = group[2] = group[3] = 0;
    if (!kWholeGroups && layout.access == Access::number) return put(0, 0, layout.number);
    with_word(layout.bytes, [&]<class Word>(Word) {
      if (kWholeGroups || (layout.access == Access::groups && present.whole_groups)) {
        FRIT_UNROLL
        for (int g = 0; g < kGroups; ++g, at += layout.group_step) {
          if (present.has(g)) move_group<Word>(words_[g], at);
        }
      } else if (layout.access == Access::repeated) {
        if (present.has(0)) put(0, 0, kernels::load<Word>(at));
      } else {
        for_each_present(layout, at, present,
                         [&](int g, int e, const std::byte* from) { put(g, e, kernels::load<Word>(from)); });
      }
    });
  }

  template <bool kWholeGroups = false>
  __device__ void unpack(const Layout& layout, Values& values) const {
    kernels::with_element(layout.dtype, [&]<class Element>(Element) {
      if constexpr (sizeof(Element) <= sizeof(T) && (std::is_floating_point_v<T> || !kIsRealElement<Element>)) {
        FRIT_UNROLL
        for (int i = 0; i < kThreadTileOf<T>; ++i)
          values[i] = kernels::convert<T>(get<Element>(i / kGroup, i % kGroup));
      }
    });
    if (!kWholeGroups && layout.access >= Access::repeated) {
      for (T& value : values) value = values[0];
    }
  }

  /// Unless `kCasts`, the dtype is bool or of the same kind as `T`, and no 8-bit float.
  template <bool kCasts>
  __device__ void store(const Values& values, const Layout& layout, std::byte* at, Presence<T> present) {
    for (auto& group : words_) group[0] = group[1] = group[2] = group[3] = 0;
    kernels::with_element(layout.dtype, [&]<class Element>(Element) {
      constexpr bool kSameKind = std::is_floating_point_v<T> == kIsRealElement<Element> && !kernels::kIsFloat8<Element>;
      if constexpr (sizeof(Element) <= sizeof(T) && (kCasts || kSameKind || std::is_same_v<Element, kernels::Bool>)) {
        pack<Element>(values);
      }
    });
    with_word(layout.bytes, [&]<class Word>(Word) {
      if (layout.access == Access::groups && present.whole_groups) {
        FRIT_UNROLL
        for (int g = 0; g < kGroups; ++g, at += layout.group_step) {
          if (present.has(g)) move_group<Word>(at, words_[g]);
        }
      } else {
        for_each_present(layout, at, present,
                         [&](int g, int e, std::byte* to) { kernels::store(to, get<Word>(g, e)); });
      }
    });
  }

 private:
  template <class Element>
  static constexpr bool kIsRealElement = !std::is_integral_v<Element> && !std::is_same_v<Element, kernels::Bool>;

  template <int kBytes>
  using Block = std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, kernels::Bits<kBytes>>>;

  __device__ static void with_word(int bytes, const auto& visit) {
    if (bytes == sizeof(T)) return visit(kernels::Bits<sizeof(T)>{});
    if (bytes == 2) return visit(uint16_t{});
    if constexpr (sizeof(T) == 8) {
      if (bytes == 4) return visit(uint32_t{});
    }
    visit(uint8_t{});
  }

  template <class Word>
  __device__ static void move_group(uint32_t (&to)[4], const std::byte* from) {
    const auto block = kernels::load<Block<kGroup * sizeof(Word)>>(from);
    if constexpr (sizeof block <= 4) {
      to[0] = block;
    } else {
      memcpy(to, &block, sizeof block);
    }
  }
  template <class Word>
  __device__ static void move_group(std::byte* to, const uint32_t (&from)[4]) {
    Block<kGroup * sizeof(Word)> block;
    if constexpr (sizeof block <= 4) {
      block = from[0];
    } else {
      memcpy(&block, from, sizeof block);
    }
    kernels::store(to, block);
  }

  __device__ static void for_each_present(const Layout& layout, auto* at, Presence<T> present, const auto& visit) {
    FRIT_UNROLL
    for (int g = 0; g < kGroups; ++g, at += layout.group_step) {
      auto* element = at;
      FRIT_UNROLL
      for (int e = 0; e < kGroup; ++e, element += layout.step) {
        if (present.has(g, e)) visit(g, e, element);
      }
    }
  }

  template <class Element>
  __device__ Element get(int g, int e) const {
    if constexpr (sizeof(Element) == 8) {
      return kernels::same_bits<Element>(uint2{words_[g][2 * e], words_[g][2 * e + 1]});
    } else {
      const int byte = e * sizeof(Element);
      return kernels::same_bits<Element>(kernels::Bits<sizeof(Element)>(words_[g][byte / 4] >> byte % 4 * 8));
    }
  }

  /// Into a place that is zero.
  template <class Element>
  __device__ void put(int g, int e, Element element) {
    const auto bits = kernels::same_bits<kernels::Bits<sizeof(Element)>>(element);
    const int byte = e * sizeof(Element);
    words_[g][byte / 4] |= uint32_t(bits) << byte % 4 * 8;
    if constexpr (sizeof(Element) == 8) words_[g][byte / 4 + 1] = bits >> 32;
  }

  template <class Element>
  __device__ void pack(const Values& values) {
    FRIT_UNROLL
    for (int i = 0; i < kThreadTileOf<T>; ++i) {
      if constexpr (std::is_same_v<T, float> && std::is_enum_v<Element> && sizeof(Element) == 2) {
        constexpr DType kHalf = std::is_same_v<Element, kernels::F16> ? DType::f16 : DType::bf16;
        if (i % 2 == 0) words_[i / kGroup][i % kGroup / 2] = narrow_pair(kHalf, values[i], values[i | 1]);
      } else {
        put(i / kGroup, i % kGroup, kernels::convert<Element>(values[i]));
      }
    }
  }

  uint32_t words_[kGroups][4];
};

}  // namespace frit::cuda
