// What each reduction keeps while it goes, for the CPU and for CUDA. It is included after functions.inl.
//
// `T` is a number, or a vector whose lanes are separate reductions. Every member of a state is as wide as `T`, and a
// default state is that of no elements. `of` makes a state from a batch, in which `present(i)` says which values count
// and `position(i)` where they stand. `merge` takes two states in either order.

using kernels::Finish;
using kernels::Formula;

// A default state calls no function: the constructor that a compiler writes is not built for the vector target.
template <class T>
inline constexpr NumberOf<T> kLowest = kIsReal<T> ? -std::numeric_limits<NumberOf<T>>::infinity()
                                                  : std::numeric_limits<NumberOf<T>>::min();

/// Combines `term(i)` in pairs, which keeps both the rounding error and the chain of dependent steps short.
template <int kCount, int kFirst = 0>
FRIT_ANYWHERE auto in_pairs(const auto& term, const auto& combine) {
  if constexpr (kCount == 1) {
    return term(kFirst);
  } else {
    return combine(in_pairs<kCount / 2, kFirst>(term, combine),
                   in_pairs<kCount / 2, kFirst + kCount / 2>(term, combine));
  }
}

template <int kCount, class T>
FRIT_ANYWHERE T sum_present(const auto& present, const auto& term) {
  return in_pairs<kCount>([&](int i) -> T { return present(i) ? term(i) : T{}; }, [](T a, T b) { return a + b; });
}

template <int kCount, class T>
FRIT_ANYWHERE T count_present(const auto& present) {
  return sum_present<kCount, T>(present, [](int) { return every_lane<T>(1); });
}

/// What rounding takes from `a + b`, exactly (Knuth's two-sum).
template <class T>
FRIT_ANYWHERE T lost_in_sum(T a, T b) {
  const T from_b = (a + b) - a;
  return (a - ((a + b) - from_b)) + (b - from_b);
}

template <class T>
struct Total {
  T sum{};
  T lost{};  ///< what rounding took from `sum`, so that the error does not grow with the length
  T count{};

  template <int kCount>
  static FRIT_ANYWHERE Total of(const T (&x)[kCount], const auto& present, const auto& /*position*/) {
    return {sum_present<kCount, T>(present, [&](int i) { return x[i]; }), -T{}, count_present<kCount, T>(present)};
  }
  static FRIT_ANYWHERE Total merge(const Total& a, const Total& b) {
    if constexpr (!kIsReal<T>) return {a.sum + b.sum};
    return {a.sum + b.sum, a.lost + (b.lost + lost_in_sum(a.sum, b.sum)), a.count + b.count};
  }
  FRIT_ANYWHERE T result(const Formula& formula) const {
    if (formula.finish == Finish::is_zero) return sum == 0 ? every_lane<T>(1) : T{};
    if constexpr (kIsReal<T>) {
      const T total = is_finite(lost) ? sum + lost : sum;
      return formula.finish == Finish::mean ? total / count : formula.finish == Finish::root ? sqrt(total) : total;
    }
    return sum;
  }
};

template <class T>
struct Product {
  T product = T{} + 1;

  template <int kCount>
  static FRIT_ANYWHERE Product of(const T (&x)[kCount], const auto& present, const auto& /*position*/) {
    return {in_pairs<kCount>([&](int i) -> T { return present(i) ? x[i] : every_lane<T>(1); },
                             [](T a, T b) { return a * b; })};
  }
  static FRIT_ANYWHERE Product merge(const Product& a, const Product& b) { return {a.product * b.product}; }
  FRIT_ANYWHERE T result(const Formula& /*formula*/) const { return product; }
};

/// The bitwise or.
template <class T>
struct Either {
  T bits{};

  template <int kCount>
  static FRIT_ANYWHERE Either of(const T (&x)[kCount], const auto& present, const auto& /*position*/) {
    return {in_pairs<kCount>([&](int i) -> T { return present(i) ? x[i] : T{}; }, [](T a, T b) { return a | b; })};
  }
  static FRIT_ANYWHERE Either merge(const Either& a, const Either& b) { return {a.bits | b.bits}; }
  FRIT_ANYWHERE T result(const Formula& formula) const {
    if (formula.finish == Finish::is_zero) return bits == 0 ? every_lane<T>(1) : T{};
    return bits ^ static_cast<NumberOf<T>>(formula.flip);
  }
};

/// Reverses the order of values, or makes that of u64 the order of i64. It is its own inverse.
template <class T>
FRIT_ANYWHERE T flipped(T x, int64_t flip) {
  if constexpr (kIsReal<T>) {
    return flip != 0 ? -x : x;
  } else {
    return x ^ static_cast<NumberOf<T>>(flip);
  }
}

/// The first largest element. NaN is larger than anything.
template <class T>
struct Largest {
  using Index = IndexOf<T>;
  static constexpr auto kNowhere = std::numeric_limits<NumberOf<Index>>::max();

  T value = T{} + kLowest<T>;
  Index index = Index{} + kNowhere;

  static FRIT_ANYWHERE MaskOf<T> beats(T a, T b) { return !(a <= b) && !is_nan(b); }

  template <int kCount>
  static FRIT_ANYWHERE Largest of(const T (&x)[kCount], const auto& present, const auto& position) {
    T best = present(0) ? x[0] : T{} + kLowest<T>;
    Index slot{};
    MaskOf<T> seen = present(0);
    for (int i = 1; i < kCount; ++i) {
      const MaskOf<T> wins = present(i) && (!seen || beats(x[i], best));
      best = wins ? x[i] : best;
      slot = wins ? every_lane<Index>(i) : slot;
      seen = seen || present(i);
    }
    return {best, seen ? position(slot) : every_lane<Index>(kNowhere)};
  }
  static FRIT_ANYWHERE Largest merge(const Largest& a, const Largest& b) {
    const MaskOf<T> wins = beats(b.value, a.value) || (!beats(a.value, b.value) && b.index < a.index);
    return {wins ? b.value : a.value, wins ? b.index : a.index};
  }
  /// An index comes as the bits of a `T`.
  FRIT_ANYWHERE T result(const Formula& formula) const {
    if (formula.finish == Finish::index) return __builtin_bit_cast(T, index);
    return index == kNowhere ? every_lane<T>(std::numeric_limits<NumberOf<T>>::quiet_NaN())
                             : flipped(value, formula.flip);
  }
};

/// Sums of distances from a centre that stays near the mean, so that nothing large cancels.
template <class T>
struct Moments {
  T count{};
  T centre{};
  T distances{};
  T squares{};
  T lost{};  ///< from `squares`

  template <int kCount>
  static FRIT_ANYWHERE Moments of(const T (&x)[kCount], const auto& present, const auto& /*position*/) {
    const T count = count_present<kCount, T>(present);
    const T centre = sum_present<kCount, T>(present, [&](int i) { return x[i]; }) / (count > 0 ? count : count + 1);
    return {count, centre, sum_present<kCount, T>(present, [&](int i) { return x[i] - centre; }),
            sum_present<kCount, T>(present, [&](int i) { return (x[i] - centre) * (x[i] - centre); }), -T{}};
  }
  static FRIT_ANYWHERE Moments merge(const Moments& a, const Moments& b) {
    const T count = a.count + b.count;
    const T centre = a.centre + (b.centre - a.centre) * (b.count / (count > 0 ? count : count + 1));
    T distances = -T{};
    T added = b.squares;
    const auto recentre = [&](const Moments& part) {
      const T shift = part.centre - centre;
      const T moved = part.distances + part.count * shift;
      distances += moved;
      added += shift * (part.distances + moved);
    };
    recentre(a);
    recentre(b);
    return {count, centre, distances, a.squares + added, a.lost + (b.lost + lost_in_sum(a.squares, added))};
  }
  FRIT_ANYWHERE T result(const Formula& formula) const {
    const T left = count - static_cast<NumberOf<T>>(formula.correction);
    const T freedom = left > 0 ? left : every_lane<T>(NAN);
    const T variance =
        larger((is_finite(lost) ? squares + lost : squares) - distances * (distances / count), T{}) / freedom;
    return formula.finish == Finish::root ? sqrt(variance) : variance;
  }
};

/// A sum of exponentials, each divided by that of the largest element.
template <class T>
struct Exponentials {
  T top = T{} + kLowest<T>;
  T sum{};

  static FRIT_ANYWHERE T shift_for(T top) { return is_finite(top) ? top : T{}; }

  template <int kCount>
  static FRIT_ANYWHERE Exponentials of(const T (&x)[kCount], const auto& present, const auto& /*position*/) {
    const T top = in_pairs<kCount>([&](int i) -> T { return present(i) ? x[i] : T{} + kLowest<T>; },
                                   [](T a, T b) { return a > b ? a : b; });
    const T shift = shift_for(top);
    return {top, sum_present<kCount, T>(present, [&](int i) { return exp(x[i] - shift); })};
  }
  static FRIT_ANYWHERE Exponentials merge(const Exponentials& a, const Exponentials& b) {
    const MaskOf<T> first = a.top > b.top;
    const T factor = a.top == b.top ? every_lane<T>(1) : exp(-fabs(a.top - b.top));
    return {first ? a.top : b.top, first ? a.sum + b.sum * factor : b.sum + a.sum * factor};
  }
  FRIT_ANYWHERE T result(const Formula& /*formula*/) const { return log(sum) + shift_for(top); }
};

/// Replaces each element with what the formula folds in its place.
template <class T, int kCount>
FRIT_ANYWHERE void to_terms(const Formula& formula, T (&x)[kCount]) {
  const auto each = [&](const auto& term) {
    for (T& value : x) value = term(value);
  };
  switch (formula.term) {
    case kernels::Term::plain: return;
    case kernels::Term::flipped: return each([&](T value) { return flipped(value, kIsReal<T> ? 1 : formula.flip); });
    case kernels::Term::magnitude: return each([](T value) { return magnitude(value); });
    case kernels::Term::square: return each([](T value) { return value * value; });
    case kernels::Term::nonzero: return each([](T value) { return value != 0 ? every_lane<T>(1) : T{}; });
    case kernels::Term::zero: return each([](T value) { return value == 0 ? every_lane<T>(1) : T{}; });
    case kernels::Term::nonzero_bytes:
      if constexpr (std::is_same_v<NumberOf<T>, uint32_t>) {
        // The sum carries into the top bit of each byte that has a lower bit set.
        each([&](T x4) { return flipped((((x4 & 0x7F7F7F7FU) + 0x7F7F7F7FU) | x4) >> 7 & 0x01010101U, formula.flip); });
      }
  }
}

/// Adds a batch to a state. Unless the batch is `whole`, `inside(i)` says which of its values exist.
template <template <class> class State, class T, int kCount>
FRIT_ANYWHERE void fold_in(State<T>& state, const Formula& formula, const T (&terms)[kCount], bool whole,
                           const auto& inside, const auto& position) {
  const auto always = [](int) { return !MaskOf<T>{}; };
  const auto counted = [&](int i) -> MaskOf<T> {
    return inside(i) && (formula.skips_nan ? !is_nan(terms[i]) : always(i));
  };
  state = State<T>::merge(state, whole && !formula.skips_nan ? State<T>::of(terms, always, position)
                                                             : State<T>::of(terms, counted, position));
}

template <template <class> class State, class Narrow, class Wide>
void with_width(DType lane, const auto& visit) {
  info(lane).bytes == 4 ? visit(static_cast<State<Narrow>*>(nullptr)) : visit(static_cast<State<Wide>*>(nullptr));
}

/// Calls `visit` with a null pointer to the formula's `State<T>`.
void with_state(const Formula& formula, const auto& visit) {
  const DType lane = formula.lane;
  switch (formula.fold) {
    case kernels::Fold::total:
      return is_float(lane) ? with_width<Total, float, double>(lane, visit)
                            : with_width<Total, uint32_t, uint64_t>(lane, visit);
    case kernels::Fold::product:
      return is_float(lane) ? with_width<Product, float, double>(lane, visit)
                            : with_width<Product, uint64_t, uint64_t>(lane, visit);
    case kernels::Fold::largest:
      return is_float(lane) ? with_width<Largest, float, double>(lane, visit)
                            : with_width<Largest, int32_t, int64_t>(lane, visit);
    case kernels::Fold::either: return with_width<Either, uint32_t, uint32_t>(lane, visit);
    case kernels::Fold::moments: return with_width<Moments, float, double>(lane, visit);
    case kernels::Fold::exponentials: return with_width<Exponentials, float, double>(lane, visit);
  }
}
