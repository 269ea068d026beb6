/* What a graph has become, in C. */
#ifndef FRIT_GRAPH_H
#define FRIT_GRAPH_H

#include "frit/runtime.h"

FRIT_BEGIN_C

FRIT_API size_t frit_graph_launch_count(const frit_graph* graph);
/* The names of the operators that a launch computes, with spaces between them. It is NULL past the end, and otherwise
 * valid as long as the graph is. */
FRIT_API const char* frit_graph_launch_operators(const frit_graph* graph, size_t index);

FRIT_END_C

#endif
