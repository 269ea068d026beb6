// A commit never changes, so its list of files is asked for once and kept. It tells a file that the model lacks from
// one that cannot be had just now, and a model must never run without the second kind.
#include "io/hub/hub.hpp"

#include "core/fail.hpp"
#include "io/hub/inventory.hpp"
#include "io/hub/settings.hpp"

namespace frit::io {

HubRepository::HubRepository(const HubAddress& address, const Progress& progress)
    : cache_(address.repository, address.revision.value_or("main"), progress), client_(address.repository, progress) {
  if (const std::vector<std::string> commits = cache_.commits(); !commits.empty()) move_to(commits[0]);
}

void HubRepository::move_to(const std::string& commit) {
  commit_ = commit;
  listing_ = cache_.listing(commit);
}

void HubRepository::adopt(std::optional<Listing> listing) {
  if (!listing) return;
  if (commit_.empty()) commit_ = listing->commit;
  // A mirror may list its latest commit whichever it is asked about.
  if (!listing->commit.empty() && listing->commit != commit_) return;
  listing_ = std::move(listing->files);
  if (!commit_.empty()) cache_.keep_listing(commit_, *listing_);
}

HubHealth HubRepository::health() {
  if (!hub_offline_variable().empty()) return HubHealth::unreachable;
  if (!health_) {
    auto [health, listing] = client_.probe(revision());
    health_ = health;
    adopt(std::move(listing));
  }
  return *health_;
}

bool HubRepository::lacks(const std::string& file, HubCache::State state, bool optional) {
  if (state == HubCache::State::absent) return true;
  const HubHealth hub = listing_ ? HubHealth::answering : health();
  if (listing_) return !is_listed(file);
  if (state == HubCache::State::presumed_absent) return hub != HubHealth::answering;
  return optional && !commit_.empty() && hub == HubHealth::unreachable;
}

std::optional<fs::path> HubRepository::download(const std::string& file) {
  const RemoteFile remote = client_.look_up(revision(), file, is_listed(file));
  // The network is back, so nothing more is presumed.
  if (health_ == HubHealth::unreachable) health_.reset();
  if (remote.status == RemoteFile::Status::not_found) {
    if (health() != HubHealth::answering) adopt(client_.list_if_offered(revision()));
    health_ = HubHealth::answering;
    return is_listed(file) ? download(file) : std::nullopt;
  }
  if (remote.status == RemoteFile::Status::absent) {
    if (!commit_.empty() && remote.commit == commit_) cache_.mark_absent(commit_, file);
    return std::nullopt;
  }
  if (commit_.empty()) commit_ = remote.commit;
  if (remote.commit != commit_) {
    fail(ErrorKind::io,
         "the hub has {} from commit {}, but the model's other files are from {}: use `frit pull`, or delete {}", file,
         remote.commit, commit_, cache_.folder().string());
  }
  cache_.store(remote, client_);
  if (listing_) cache_.keep_listing(commit_, *listing_);
  return cache_.path_of(commit_, file);
}

std::optional<fs::path> HubRepository::find(const std::string& file, bool optional) {
  using State = HubCache::State;
  require(is_plain_path(file), "'{}' is not a plain file name", file);
  const State state = commit_.empty() ? State::unknown : cache_.state_of(commit_, file);
  if (state == State::intact) return cache_.path_of(commit_, file);
  if (state != State::damaged && lacks(file, state, optional)) return std::nullopt;
  const std::string problem = fmt::format("{} is {} the cache at {}", file,
                                          state == State::damaged ? "damaged in" : "not in", cache_.folder().string());
  if (const std::string offline = hub_offline_variable(); !offline.empty()) {
    fail(ErrorKind::io, "{}, and {} is set", problem, offline);
  }
  return state == State::damaged ? with_subject(problem, [&] { return download(file); }) : download(file);
}

std::optional<fs::path> HubRepository::fetch(const std::string& file) {
  return in_cache([&] { return find(file, false); });
}

std::optional<fs::path> HubRepository::fetch_optional(const std::string& file) {
  return in_cache([&] { return find(file, true); });
}

FileNames HubRepository::known_files() {
  if (!listing_) health();
  return listing_ ? *listing_ : cached_files();
}

std::optional<std::string> HubRepository::select_cached(const std::function<FileNames(const FileNames&)>& filter) {
  if (is_updated_) return std::nullopt;
  for (const std::string& commit : cache_.commits()) {
    const FileNames cached = cache_.files(commit);
    // Choosing among all of the commit's files gives the same one whichever others happen to be cached.
    const FileNames fitting = filter(cache_.listing(commit).value_or(cached));
    if (fitting.size() != 1 || !cached.contains(*fitting.begin())) continue;
    move_to(commit);
    return *fitting.begin();
  }
  return std::nullopt;
}

FileNames HubRepository::select_latest() {
  if (const std::string offline = hub_offline_variable(); !offline.empty()) {
    fail(ErrorKind::io, "the name picks no single file in the cache at {}, and {} is set", cache_.folder().string(),
         offline);
  }
  if (is_updated_ && listing_) return *listing_;
  commit_.clear();
  adopt(client_.list(revision()));
  return *listing_;
}

void HubRepository::update() {
  if (!hub_offline_variable().empty()) return;
  commit_.clear();
  listing_.reset();
  adopt(client_.list_if_offered(revision()));
  is_updated_ = true;
}

void HubRepository::make_current(const std::function<bool(const FileNames&)>& is_worth_keeping) const {
  if (is_updated_) in_cache([&] { cache_.make_current(commit_, is_worth_keeping); });
}

}  // namespace frit::io
