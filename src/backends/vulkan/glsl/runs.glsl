// A flat list of tokens that is cut into runs, as `RunList` in recurrent.hpp.
struct Runs {
  View starts;
  View from_slots;
  View to_slots;
  Faults faults;
  int64_t slots;
  uint count;
  uint tokens;
};

/// Of i32 or i64. Nothing waits for these words until `index_from` joins them.
uvec2 index_words(View x, uint i) {
  const uint bytes = x.dtype == kI64 ? 8 : 4;
  return uvec2(AT(Word, x.at + int64_t(i) * bytes), AT(Word, x.at + int64_t(i) * bytes + (bytes - 4)));
}
int64_t index_from(View x, uvec2 words) { return x.dtype == kI64 ? int64_t(packUint2x32(words)) : int64_t(int(words.x)); }
int64_t index_at(View x, uint i) { return index_from(x, index_words(x, i)); }

uint start_of(Runs runs, uint run) {
  const uint given = uint(clamp(index_at(runs.starts, run), 0l, int64_t(runs.tokens)));
  return run == 0 ? 0 : run == runs.count ? runs.tokens : given;
}

void check_length(Runs runs, uint run) {
  const int64_t first = index_at(runs.starts, run), last = index_at(runs.starts, run + 1);
  if (run == 0 && first != 0) report(runs.faults, kCount, first);
  check(runs.faults, last - first, runs.tokens + 1, kCount);
  if (run + 1 == runs.count && last != runs.tokens) report(runs.faults, kCount, last - runs.tokens);
}

/// A slot that is out of range is reported, and becomes -1.
int checked_slot(Runs runs, int64_t slot) { return slot != -1 && check(runs.faults, slot, runs.slots, kTakeIndex) ? int(slot) : -1; }
