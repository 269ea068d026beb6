// The C functions on groups.
#include "core/c_api/bridge.hpp"
#include "frit/group.h"

using namespace frit;
using namespace frit::c;

namespace {

const Group& group_of(const frit_group* group) { return required(group, "group").group; }

}  // namespace

frit_status frit_group_world(frit_group** group) { return made(group, "group", Group::world); }

frit_status frit_group_adopt(const char* transport, uintptr_t handle, frit_group** group) {
  return made(group, "group", [&] { return Group::adopt(text_of(transport, "transport"), handle); });
}

frit_status frit_group_new_id(const char* transport, char** id) {
  return made(id, "id", [&] { return to_c(Group::new_id(text_of(transport, "transport"))); });
}

frit_status frit_group_join(const char* transport, const char* id, int rank, int size, const char* device,
                            frit_group** group) {
  return made(group, "group", [&] {
    return Group::join(text_of(transport, "transport"), text_of(id, "id"), rank, size, device_from_c(device));
  });
}

frit_status frit_group_over(const frit_group* group, const char* transport, const char* device, frit_group** made) {
  return c::made(made, "made",
                 [&] { return group_of(group).over(text_of(transport, "transport"), device_from_c(device)); });
}

frit_status frit_group_split(const frit_group* group, int64_t color, int64_t key, frit_group** made) {
  return c::made(made, "made", [&] { return group_of(group).split(color, key); });
}

frit_status frit_group_without(const frit_group* group, const int* ranks, size_t count, frit_group** made) {
  return c::made(made, "made", [&] { return group_of(group).without(span_of(ranks, count, "ranks")); });
}

int frit_group_rank(const frit_group* group) { return group != nullptr ? group->group.rank() : 0; }
int frit_group_size(const frit_group* group) { return group != nullptr ? group->group.size() : 1; }
int frit_group_local_rank(const frit_group* group) { return group != nullptr ? group->group.local_rank() : 0; }
int frit_group_local_size(const frit_group* group) { return group != nullptr ? group->group.local_size() : 1; }

frit_status frit_group_share(const frit_group* group, int64_t count, int64_t* first, int64_t* last) {
  return guarded([&] {
    const Share share = group_of(group).share(count);
    required(first, "first") = share.first;
    required(last, "last") = share.last;
  });
}

frit_status frit_group_set_timeout(frit_group* group, double seconds) {
  return guarded([&] { group_of(group).set_timeout(seconds); });
}

void frit_group_destroy(frit_group* group) { delete group; }
