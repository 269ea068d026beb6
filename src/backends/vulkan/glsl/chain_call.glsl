// A chain of elementwise functions: its walk, where axis 0 is the innermost, its operands and its program.
struct ChainCall {
  int64_t sizes[4];
  int64_t strides[8][4];
  int64_t addresses[8];
  uint64_t numbers[32];  // as the bits of the type that is computed in
  uint code[64];  // two words for each `Instruction`
  uint count;
  uint rank;
};
