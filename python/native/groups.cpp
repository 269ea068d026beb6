// Groups of processes.
#include "bindings.hpp"
#include "frit/group.hpp"

namespace frit::python {

void bind_groups(nb::module_& module) {
  const auto join = [](std::string_view transport, std::string_view id, int rank, int size, const DeviceLike& device) {
    return Group::join(transport, id, rank, size, to_device(device));
  };
  const auto over = [](const Group& group, std::string_view transport, const DeviceLike& device) {
    return group.over(transport, to_device(device));
  };
  const auto without = [](const Group& group, const std::vector<int>& ranks) { return group.without(ranks); };
  const auto share = [](const Group& group, int64_t count) {
    const Share mine = group.share(count);
    return nb::slice(mine.first, mine.last);
  };
  const auto transport = [](const Group& group, MaybeDevice device) { return group.transport(to_device(device)); };
  const auto describe = [](const Group& group) {
    return "<frit.Group, rank " + std::to_string(group.rank()) + " of " + std::to_string(group.size()) + ">";
  };
  nb::class_<Group>(module, "Group", "Processes, or ranks, that run operators together and in the same order.")
      .def(nb::init<>(), "This process alone.")
      .def_static("world", &Group::world, WithoutGil(),
                  "The processes that a launcher such as mpirun started. Without one it is this process.")
      .def_static("adopt", &Group::adopt, "transport"_a, "handle"_a, WithoutGil(),
                  "The ranks of your own communicator: \"mpi\" with mpi4py's `comm.py2f()`, or \"nccl\" with the "
                  "address that an `ncclComm_t` holds.")
      .def_static("new_id", &Group::new_id, "transport"_a, WithoutGil(),
                  "One rank makes an id and hands it to the others. Then they all `join`.")
      .def_static("join", join, "transport"_a, "id"_a, "rank"_a, "size"_a, "device"_a, WithoutGil())
      .def("over", over, "transport"_a, "device"_a, WithoutGil(),
           "The same ranks, whose tensors on `device` go straight through `transport`, such as \"nccl\".")
      .def("split", &Group::split, "color"_a, "key"_a = 0, WithoutGil(),
           "The ranks that give the same `color`, in the order of their keys, and then of their ranks.")
      .def("without", without, "ranks"_a, "The other ranks, in order. Those left out need not call.")
      .def("share", share, "count"_a, "This rank's part of `count` rows or experts.")
      .def("transport", transport, "device"_a = nb::none(), "The name of what carries tensors on `device`.")
      .def_prop_ro("rank", &Group::rank)
      .def_prop_ro("size", &Group::size)
      .def_prop_ro("local_rank", &Group::local_rank, "Among the ranks on this host.")
      .def_prop_ro("local_size", &Group::local_size)
      .def_prop_rw("timeout", &Group::timeout, &Group::set_timeout, "How many seconds a rank waits for another.")
      .def("__repr__", describe);
}

}  // namespace frit::python
