// A repository's folder holds, as huggingface_hub lays it out:
//   blobs/<etag>                  contents, with ".incomplete" added until they are whole and checked
//   snapshots/<commit>/<file>     links to blobs
//   .no_exist/<commit>/<file>     marks for files that the commit lacks
//   trees/<commit>.json           the commit's files, if huggingface_hub has listed them
//   refs/<revision>               the commit in use for a branch or a tag
// and what frit adds:
//   refs/frit/<commit>            another commit of main, which this keeps from being pruned
//   refs/frit@<revision>/<commit> the same for another branch
//   .frit/trees/<commit>.json     the commit's files
//   .frit/checked/<etag>          the blob's size and time of modification when its hash was found right
#include "io/hub/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "core/fail.hpp"
#include "io/hub/etag.hpp"
#include "io/hub/inventory.hpp"
#include "io/hub/settings.hpp"
#include "io/json.hpp"

namespace frit::io {
namespace {

/// What frit writes in a mark of absence. An empty mark may stand for any 404, so it is checked.
constexpr std::string_view kConfirmedAbsent = "EntryNotFound";

/// False if it cannot be written. A note that is cut short is harmless, as it counts as none.
bool write_note(const fs::path& path, std::string_view text) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  return (std::ofstream(path) << text << std::flush).good();
}

fs::path with_folders(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path;
}

void write_reference(const fs::path& path, const std::string& commit) {
  NewFile reference(with_folders(path), true);
  reference.write(commit);
  reference.commit();
}

std::optional<FileNames> read_tree(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return std::nullopt;
  try {
    const Json tree = read_json(path);
    if (member(tree, "format_version") != 1 || !member(tree, "files").is_object()) return std::nullopt;
    FileNames names;
    for (const auto& entry : member(tree, "files").items()) names.insert(entry.key());
    return names;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void link_to_blob(const fs::path& link, const fs::path& blob) {
  const fs::path target = blob.lexically_relative(link.parent_path());
  std::error_code failed;
  if (fs::read_symlink(link, failed) == target) return;
  if (fs::is_symlink(link)) fs::remove(link, failed);
  if (hub_allows_symlinks()) fs::create_symlink(target, link, failed);
  if (!fs::exists(link)) fs::create_hard_link(fs::canonical(blob), link, failed);
  if (fs::exists(link)) return;
  // The file system has no links of either kind.
  NewFile copy(link, true);
  copy.write(MappedFile(File(blob, O_RDONLY)).bytes());
  copy.commit();
}

}  // namespace

HubCache::HubCache(const std::string& repository, std::string revision, Progress progress)
    : folder_(repository_folder(repository)), revision_(std::move(revision)), progress_(std::move(progress)) {}

fs::path HubCache::extra_reference(const std::string& commit) const {
  return folder_ / "refs" / extra_references(revision_) / commit;
}

std::vector<std::string> HubCache::commits() const {
  std::error_code ignored;
  if (is_commit_hash(revision_)) {
    return fs::exists(folder_ / "snapshots" / revision_, ignored) ? std::vector{revision_} : std::vector<std::string>();
  }
  std::vector<fs::path> references = children_of(extra_reference(""));
  std::ranges::stable_sort(references, std::greater(), [&](auto& path) { return fs::last_write_time(path, ignored); });
  std::vector<std::string> commits{first_word(main_reference())};
  for (const fs::path& reference : references) commits.push_back(reference.filename().string());
  std::erase_if(commits, [](const std::string& commit) { return !is_plain_name(commit); });
  return commits;
}

void HubCache::keep_reference(const std::string& commit) const {
  const std::vector<std::string> known = commits();
  if (is_commit_hash(revision_) || std::ranges::find(known, commit) != known.end()) return;
  write_reference(is_plain_name(first_word(main_reference())) ? extra_reference(commit) : main_reference(), commit);
}

void HubCache::make_current(const std::string& commit,
                            const std::function<bool(const FileNames&)>& is_worth_keeping) const {
  const std::string former = first_word(main_reference());
  if (is_commit_hash(revision_) || former == commit) return;
  if (is_plain_name(former) && is_worth_keeping(files(former))) write_reference(extra_reference(former), former);
  write_reference(main_reference(), commit);
  fs::remove(extra_reference(commit));
}

fs::path HubCache::path_of(const std::string& commit, const std::string& file) const {
  return folder_ / "snapshots" / commit / file;
}

fs::path HubCache::marker_of(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

fs::path HubCache::stamp_of(const std::string& etag) const { return folder_ / ".frit/checked" / etag; }

FileNames HubCache::files(const std::string& commit) const { return files_under(folder_ / "snapshots" / commit); }

HubCache::State HubCache::state_of(const std::string& commit, const std::string& file) const {
  if (const fs::path path = path_of(commit, file); fs::exists(path)) {
    // Only a link to a blob tells what the hash should be.
    const std::string etag = fs::is_symlink(path) ? fs::read_symlink(path).filename().string() : "";
    const bool is_blob = is_checkable(etag) && fs::exists(folder_ / "blobs" / etag);
    return !is_blob || has_intact_blob(etag, file) ? State::intact : State::damaged;
  }
  const fs::path marker = marker_of(commit, file);
  if (!fs::is_regular_file(marker)) return State::unknown;
  return first_word(marker) == kConfirmedAbsent ? State::absent : State::presumed_absent;
}

void HubCache::mark_absent(const std::string& commit, const std::string& file) const {
  write_note(marker_of(commit, file), kConfirmedAbsent);
}

std::optional<FileNames> HubCache::listing(const std::string& commit) const {
  const fs::path tree = fs::path("trees") / (commit + ".json");
  const std::optional<FileNames> own = read_tree(folder_ / ".frit" / tree);
  return own ? own : read_tree(folder_ / tree);
}

void HubCache::keep_listing(const std::string& commit, const FileNames& files) const {
  // To huggingface_hub, a repository's folder with no snapshot is a damaged one.
  std::error_code ignored;
  if (!fs::exists(folder_ / "snapshots" / commit, ignored)) return;
  Json tree{{"format_version", 1}, {"files", Json::object()}};
  for (const std::string& file : files) tree["files"][file] = nullptr;
  write_note(folder_ / ".frit/trees" / (commit + ".json"), to_text(tree));
  for (const std::string& marked : files_under(folder_ / ".no_exist" / commit)) {
    if (files.contains(marked)) fs::remove(marker_of(commit, marked), ignored);
  }
}

bool HubCache::has_intact_blob(const std::string& etag, const std::string& file) const {
  const fs::path path = folder_ / "blobs" / etag;
  if (!fs::exists(path)) return false;
  if (!is_checkable(etag)) return true;
  const File blob(path, O_RDONLY);
  const std::string stamp = blob.stamp();
  if (first_word(stamp_of(etag)) == stamp) return true;
  // A read-only cache is taken on trust, as it would otherwise be read through at every start.
  if (!write_note(stamp_of(etag), "")) return true;
  if (!has_etag(blob, etag, progress_, "checking " + file)) return false;
  write_note(stamp_of(etag), stamp);
  return true;
}

bool HubCache::try_download(const RemoteFile& remote, const HubClient& client) const {
  const fs::path blob = folder_ / "blobs" / remote.etag;
  const fs::path partial = with_folders(blob.string() + ".incomplete");
  // What an earlier download left is worth keeping only if the whole can be checked.
  const bool checkable = is_checkable(remote.etag);
  if (!checkable || !remote.size) fs::remove(partial);
  const File output(partial, O_RDWR | O_CREAT);
  if (output.size() <= remote.size.value_or(0)) client.download(remote, output, output.size());
  const std::string stamp = output.stamp();
  if (output.size() != remote.size.value_or(output.size()) ||
      (checkable && !has_etag(output, remote.etag, progress_, "checking " + remote.name))) {
    fs::remove(partial);
    return false;
  }
  output.sync();
  // Where locks do not exclude, another process may have moved the file, or put its own in its place.
  if (output.is_at(partial)) {
    std::error_code failed;
    fs::rename(partial, blob, failed);
    if (failed && failed != std::errc::no_such_file_or_directory) throw fs::filesystem_error("", blob, failed);
    write_note(stamp_of(remote.etag), stamp);
  }
  return has_intact_blob(remote.etag, remote.name);
}

void HubCache::download_blob(const RemoteFile& remote, const HubClient& client) const {
  // One may fail through what an earlier download left, and another through a second writer.
  constexpr int kAttempts = 3;
  constexpr mode_t kSharedWithGroup = 0664;
  const File lock(with_folders(folder_.parent_path() / ".locks" / folder_.filename() / (remote.etag + ".lock")),
                  O_RDWR | O_CREAT);
  fchmod(lock.descriptor(), kSharedWithGroup);
  while (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    report(progress_, "waiting for another download of " + remote.name, 0, 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  if (has_intact_blob(remote.etag, remote.name)) return;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (try_download(remote, client)) return;
  }
  fail(ErrorKind::io, "{} was downloaded {} times, and never had the size and hash that the hub gives for it",
       remote.name, kAttempts);
}

void HubCache::store(const RemoteFile& remote, const HubClient& client) const {
  download_blob(remote, client);
  link_to_blob(with_folders(path_of(remote.commit, remote.name)), folder_ / "blobs" / remote.etag);
  std::error_code ignored;
  fs::remove(marker_of(remote.commit, remote.name), ignored);
  keep_reference(remote.commit);
}

}  // namespace frit::io
