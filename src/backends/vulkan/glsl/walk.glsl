// The host's `Walk`: how to step through up to four tensors together. Axis 0 is the innermost.
struct Walk {
  int rank;
  int64_t sizes[8];
  int64_t strides[4][8];
  int64_t origins[4];
  int64_t lines;
};

/// Declares `offsets`: where each operand has `element`. It is a macro, as a function would copy the walk.
#define LOCATE(walk, element, offsets)                                                                         \
  i64vec4 offsets = i64vec4(walk.origins[0], walk.origins[1], walk.origins[2], walk.origins[3]);               \
  {                                                                                                            \
    int64_t rest = element;                                                                                    \
    for (int axis = 0; axis < walk.rank; ++axis) {                                                             \
      const int64_t outer = axis + 1 == walk.rank ? 0 : quotient(rest, walk.sizes[axis]);                      \
      offsets += (rest - outer * walk.sizes[axis]) *                                                           \
                 i64vec4(walk.strides[0][axis], walk.strides[1][axis], walk.strides[2][axis], walk.strides[3][axis]); \
      rest = outer;                                                                                            \
    }                                                                                                          \
  }
