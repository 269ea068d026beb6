// What every reduction is told, wherever its elements come from.
#include "walk.glsl"

struct FoldCall {
  View y;
  View partials;  // [results, parts] states
  Walk kept;
  Walk along;
  int64_t results;
  int64_t elements;  // of each result
  int64_t part_length;
  int64_t parts;
  int64_t flip;
  uint across;  // logarithms: of the teams that lie side by side, and of the members of each
  uint team;
  uint term;
  uint finish;
  bool skips_nan;
  float correction;
};
