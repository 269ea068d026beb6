// The reduction engine, with the states of folds.inl. A team of threads owns one part of a result's elements. Up to 32
// teams lie side by side, where neighbouring results are neighbours in memory. A second pass merges the parts.
//
// The shader has `call`, the options kFold, kByFours and kMergesParts, and math.glsl for reals. Its `fetch(result, start,
// i)` gives element `i` of a result that starts at that byte of x, and if kByFours the next three too.
const uint kTotal = 0, kProduct = 1, kLargest = 2, kMoments = 3, kExponentials = 4, kEither = 5;
const uint kFlipped = 1, kMagnitude = 2, kSquare = 3, kNonzero = 4, kZero = 5, kNonzeroBytes = 6;
const uint kMean = 1, kRoot = 2, kIndex = 3, kIsZero = 4;

/// `value` is the sum, product, bits, largest element or sum of squares, and `count` the index of a largest element.
struct State {
  int64_t count;
  T value;
  T lost;
  T centre;  // or the largest element, for exponentials
  T distances;
};
layout(buffer_reference, scalar, buffer_reference_align = 8) buffer Stored { State value; };
const int kStateBytes = 40;
const int64_t kNowhere = 0x7FFFFFFFFFFFFFFFl;

#ifdef LANE_I64
T lowest() { return ~kNowhere; }
T flipped(T value) { return value ^ call.flip; }
bool beats(T a, T b) { return a > b; }
bool is_skipped(T value) { return false; }
#else
T lowest() { return -REAL_INFINITY; }
T flipped(T value) { return call.flip != 0 ? negated(value) : value; }
bool beats(T a, T b) { return !isnan(b) && (isnan(a) || a > b); }
bool is_skipped(T value) { return call.skips_nan && isnan(value); }
#endif

State nothing() {
  if (kFold == kLargest) return State(kNowhere, lowest(), 0, 0, 0);
  return State(0, T(kFold == kProduct), 0, kFold == kExponentials ? lowest() : 0, 0);
}

T term_of(T value) {
  switch (call.term) {
    case kFlipped: return flipped(value);
    case kMagnitude: return abs(value);
    case kSquare: return value * value;
    case kNonzero: return T(!(value == 0));
    case kZero: return T(value == 0);
#ifdef LANE_I64
    case kNonzeroBytes: return flipped(((value & 0x7F7F7F7F) + 0x7F7F7F7F | value) >> 7 & 0x01010101);
#endif
  }
  return value;
}

State state_of(T element, int64_t position) {
  const T value = term_of(element);
  if (is_skipped(value)) return nothing();
  if (kFold == kMoments) return State(1, value - value, 0, value, 0);
#ifndef LANE_I64
  if (kFold == kExponentials) return State(1, is_finite(value) ? 1 : larger(value, 0), 0, value, 0);
#endif
  return State(kFold == kLargest ? position : 1, value, 0, 0, 0);
}

State merge(State a, State b) {
  if (kFold == kLargest) {
    if (beats(b.value, a.value) || (!beats(a.value, b.value) && b.count < a.count)) return b;
    return a;
  }
  State sum = State(a.count + b.count, kFold == kProduct ? a.value * b.value : a.value + b.value, 0, 0, 0);
#ifdef LANE_I64
  if (kFold == kEither) sum.value = a.value | b.value;
#else
  T added = b.value;
  if (kFold == kMoments) {
    sum.centre = a.centre + (b.centre - a.centre) * (b.count == sum.count ? 1 : T(b.count) / T(sum.count));
    const T shifts[2] = {a.centre - sum.centre, b.centre - sum.centre};
    const T moved[2] = {a.distances + T(a.count) * shifts[0], b.distances + T(b.count) * shifts[1]};
    sum.distances = moved[0] + moved[1];
    added += shifts[0] * (a.distances + moved[0]) + shifts[1] * (b.distances + moved[1]);
    sum.value = a.value + added;
  }
  if (kFold == kExponentials) {
    const bool first = a.centre > b.centre;
    const T factor = a.centre == b.centre ? 1 : exp_of(-abs(a.centre - b.centre));
    return State(0, first ? a.value + b.value * factor : b.value + a.value * factor, 0, first ? a.centre : b.centre, 0);
  }
  sum.lost = kFold == kProduct ? 0 : a.lost + (b.lost + lost_in_sum(a.value, added));
#endif
  return sum;
}

uint64_t result_of(State state) {
  if (call.finish == kIndex) return uint64_t(state.count);
  if (call.finish == kIsZero) return uint64_t(state.value == 0);
  T result = kFold == kLargest || kFold == kEither ? flipped(state.value) : state.value;
#ifndef LANE_I64
  const T count = T(state.count);
  if (is_finite(state.lost)) result += state.lost;
  if (kFold == kLargest && state.count == kNowhere) result = REAL_NAN;
  if (kFold == kExponentials) result = log_of(result) + (is_finite(state.centre) ? state.centre : 0);
  if (kFold == kMoments) result = count > call.correction ? larger(result - state.distances * (state.distances / count), 0) / (count - call.correction) : REAL_NAN;
  result = call.finish == kMean ? divide(result, count) : call.finish == kRoot ? root(result) : result;
#endif
  return to_bits(call.y.dtype, result, false);
}

State fold_elements(int64_t result, int64_t start, int64_t first, int64_t last) {
  State state = nothing();
  for (int64_t i = first; i < last; i += (kByFours ? 4 : 1) << call.team) {
    const T4 v = fetch(result, start, i);
    if (kByFours) {
      state = merge(state, merge(merge(state_of(v[0], i), state_of(v[1], i + 1)), merge(state_of(v[2], i + 2), state_of(v[3], i + 3))));
    } else {
      state = merge(state, state_of(v[0], i));
    }
  }
  return state;
}

shared State states[THREADS];

void main() {
  const uint member = ME >> call.across & (1u << call.team) - 1;
  const int64_t unit = thread_number() >> call.across >> call.team;
  const int64_t items = (call.results - 1 >> call.across) + 1;
  const int64_t part = quotient(unit, items);
  const int64_t result = (unit - part * items << call.across) + (ME & (1u << call.across) - 1);
  const bool busy = result < call.results && part < (kMergesParts ? 1 : call.parts);
  LOCATE(call.kept, (busy ? result : 0), starts)
  const int64_t stored = call.partials.at + result * call.parts * kStateBytes;

  State state = nothing();
  if (busy && kMergesParts) {
    for (int64_t i = member; i < call.parts; i += 1 << call.team) state = merge(state, AT(Stored, stored + i * kStateBytes));
  } else if (busy) {
    state = fold_elements(result, starts[0], part * call.part_length + member * (kByFours ? 4 : 1), min(call.elements, (part + 1) * call.part_length));
  }
  for (uint distance = 1; distance < 1u << call.team; distance *= 2) {
    states[ME] = state;
    barrier();
    state = merge(state, states[ME ^ distance << call.across]);
    barrier();
  }
  if (!busy || member != 0) return;
  if (kMergesParts || call.parts == 1) {
    store_bits(bytes_of(call.y.dtype), call.y.at + starts[1], result_of(state));
  } else {
    AT(Stored, stored + part * kStateBytes) = state;
  }
}
