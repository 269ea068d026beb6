#include <unistd.h>

#include <charconv>
#include <numeric>

#include "core/fail.hpp"
#include "core/ranks/host_messages.hpp"
#include "core/ranks/negotiation.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

double usual_timeout() {
  constexpr double kUsualSeconds = 600;
  const std::string given(trimmed(environment("FRIT_TIMEOUT")));
  double seconds = kUsualSeconds;
  const char* end = given.data() + given.size();
  require(std::from_chars(given.data(), end, seconds).ptr == end && seconds > 0,
          "FRIT_TIMEOUT is '{}', expected a positive number of seconds", given);
  return seconds;
}

uint64_t host_fingerprint() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return fingerprint(name.data());
}

Group group_on(const std::shared_ptr<Transport>& transport) {
  Group group;
  GroupState& state = group.state();
  state.carrier = state.direct = transport;
  state.rank = transport->rank();
  state.members.resize(transport->size());
  for (int rank = 0; rank < group.size(); ++rank) state.members[rank] = {rank, rank};
  const std::vector<uint64_t> hosts = gather_values(group, host_fingerprint(), group.timeout());
  for (int rank = 0; rank < group.size(); ++rank) state.members[rank].host = hosts[rank];
  return group;
}

/// `label` is the same on all of `ranks`, and sets the new group apart from the others made of them.
Group derive(const GroupState& parent, const std::vector<int>& ranks, std::string label) {
  Group group;
  GroupState& state = group.state();
  state.carrier = parent.carrier;
  state.direct = parent.direct;
  state.timeout = parent.timeout.load();
  state.members.clear();
  for (const int rank : ranks) {
    if (rank == parent.rank) state.rank = group.size();
    state.members.push_back(parent.members[rank]);
    label += fmt::format(" {}", rank);
  }
  state.channel = fingerprint(fmt::format("{} {}", parent.channel, label));
  return group;
}

std::vector<int> all_ranks(const Group& group) {
  std::vector<int> ranks(group.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

Connector connector_with_ids(std::string_view transport) {
  const Connector connector = find_connector(transport);
  require(connector.join != nullptr, "{} is started by a launcher, and has no ids", transport);
  return connector;
}

int on_host_before(const GroupState& state, int end) {
  const auto is_here = [&](const GroupState::Member& each) { return each.host == state.members[state.rank].host; };
  return static_cast<int>(std::count_if(state.members.begin(), state.members.begin() + end, is_here));
}

}  // namespace

void GroupState::require_usable() const {
  if (has_failed_) fail(ErrorKind::runtime, "the group is unusable since an earlier failure: {}", failure_.data());
}

void GroupState::give_up(std::string_view reason) noexcept {
  std::call_once(failed_once_, [&] { reason.copy(failure_.data(), failure_.size() - 1); });
  has_failed_ = true;
  if (carrier) carrier->note_failure();
}

uint64_t GroupState::count_subgroup(const std::vector<int>& ranks) {
  const std::lock_guard lock(subgroups_mutex_);
  return subgroups_[ranks]++;
}

void require_timeout(double seconds) { require(seconds > 0, "the timeout is {} s, expected more than 0", seconds); }

Group::Group() : state_(std::make_shared<GroupState>()) { state_->timeout = usual_timeout(); }

Group Group::world() {
  // Never destroyed, as the transport may have ended by then.
  static const Group* const everyone = [] {
    const std::optional<Connector> launcher = find_launcher();
    return new Group(launcher ? group_on(launcher->launched(usual_timeout())) : Group());
  }();
  return *everyone;
}

Group Group::adopt(std::string_view transport, uintptr_t handle) {
  return group_on(find_connector(transport).adopt(handle, usual_timeout()));
}

std::string Group::new_id(std::string_view transport) { return connector_with_ids(transport).new_id(); }

Group Group::join(std::string_view transport, std::string_view id, int rank, int size, Device device) {
  require(rank >= 0 && rank < size, "rank is {}, expected 0 or more, and below the size of {}", rank, size);
  return group_on(connector_with_ids(transport).join(trimmed(id), rank, size, device, usual_timeout()));
}

Group Group::over(std::string_view transport, Device device) const {
  std::array<char, 512> id{};
  Connector connector;
  Negotiation negotiation;
  negotiation.agree(*this, fmt::format("over {} on {}", lower_case(transport), device.runtime().backend()));
  negotiation.conduct([&] {
    connector = connector_with_ids(transport);
    if (rank() == 0) connector.new_id().copy(id.data(), id.size() - 1);
  });
  id = gather_values(*this, id, timeout())[0];
  Group group = derive(*state_, all_ranks(*this), fmt::format("over {}", state_->derived_groups++));
  group.state_->direct = connector.join(id.data(), rank(), size(), device, timeout());
  for (int each = 0; each < size(); ++each) group.state_->members[each].direct_address = each;
  return group;
}

Group Group::split(int64_t color, int64_t key) const {
  Negotiation negotiation;
  negotiation.agree(*this, "split");
  const std::vector<Negotiation::Numbers> asked = negotiation.gather(*this, {color, key});
  std::vector<int> ranks = all_ranks(*this);
  std::erase_if(ranks, [&](int each) { return asked[each][0] != color; });
  std::stable_sort(ranks.begin(), ranks.end(), [&](int a, int b) { return asked[a][1] < asked[b][1]; });
  return derive(*state_, ranks, fmt::format("split {}", state_->derived_groups++));
}

Group Group::without(std::span<const int> ranks) const {
  std::vector<int> kept = all_ranks(*this);
  for (const int each : ranks) {
    require(each >= 0 && each < size(), "cannot leave out rank {} of a group of {}", each, size());
    require(each != rank(), "rank {} cannot leave out itself", each);
    std::erase(kept, each);
  }
  return derive(*state_, kept, fmt::format("without {}", state_->count_subgroup(kept)));
}

int Group::rank() const { return state_->rank; }
int Group::size() const { return static_cast<int>(state_->members.size()); }
int Group::local_rank() const { return on_host_before(*state_, rank()); }
int Group::local_size() const { return on_host_before(*state_, size()); }

Share Group::share(int64_t count) const {
  require(count >= 0, "cannot share out {} things", count);
  return share_of(count, size(), rank());
}

std::string_view Group::transport(Device device) const {
  if (const Transport* direct = state_->direct_to(device)) return direct->name();
  return size() > 1 ? state_->carrier->name() : "";
}

double Group::timeout() const { return state_->timeout; }

void Group::set_timeout(double seconds) const {
  require_timeout(seconds);
  state_->timeout = seconds;
}

}  // namespace frit
