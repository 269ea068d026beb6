/* Groups of processes, in C. group.hpp says more of each function. */
#ifndef FRIT_GROUP_H
#define FRIT_GROUP_H

#include "frit/runtime.h"

FRIT_BEGIN_C

/* The processes that a launcher such as mpirun started, or this one alone. */
FRIT_API frit_status frit_group_world(frit_group** group);
/* `handle` is what MPI_Comm_c2f gives for "mpi", and the ncclComm_t for "nccl". */
FRIT_API frit_status frit_group_adopt(const char* transport, uintptr_t handle, frit_group** group);
/* One rank makes an id, which `frit_free` frees, and hands it to the others. Then they all join. */
FRIT_API frit_status frit_group_new_id(const char* transport, char** id);
FRIT_API frit_status frit_group_join(const char* transport, const char* id, int rank, int size, const char* device,
                                     frit_group** group);

/* The same ranks, whose tensors on `device` go straight through `transport`. */
FRIT_API frit_status frit_group_over(const frit_group* group, const char* transport, const char* device,
                                     frit_group** made);
/* The ranks that give the same `color`, in the order of their keys. */
FRIT_API frit_status frit_group_split(const frit_group* group, int64_t color, int64_t key, frit_group** made);
/* The other ranks. Those left out need not call. */
FRIT_API frit_status frit_group_without(const frit_group* group, const int* ranks, size_t count, frit_group** made);

/* NULL counts as this process alone. The local ones count the ranks on this host. */
FRIT_API int frit_group_rank(const frit_group* group);
FRIT_API int frit_group_size(const frit_group* group);
FRIT_API int frit_group_local_rank(const frit_group* group);
FRIT_API int frit_group_local_size(const frit_group* group);
/* This rank's part of `count` rows or experts is from `first` up to `last`. */
FRIT_API frit_status frit_group_share(const frit_group* group, int64_t count, int64_t* first, int64_t* last);
FRIT_API frit_status frit_group_set_timeout(frit_group* group, double seconds);
FRIT_API void frit_group_destroy(frit_group* group);

FRIT_END_C

#endif
