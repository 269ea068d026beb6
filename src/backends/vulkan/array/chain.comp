// A chain of elementwise functions. A thread owns one element, or four neighbours.
#version 460
#include "kernel.glsl"
#include "lane.glsl"
#include "chain_call.glsl"

ARGUMENTS {
  int64_t groups;
  int64_t elements;
  ChainCall chain;
};

#include "chain.glsl"

void main() {
  if (thread_number() * kWidth < elements) evaluate(thread_number() * kWidth);
}
