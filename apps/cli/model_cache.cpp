// frit pull, frit list and frit rm
#include <fmt/core.h>

#include <iostream>
#include <string>
#include <vector>

#include "commands.hpp"
#include "frit/error.hpp"
#include "frit/hub.hpp"
#include "json_output.hpp"
#include "terminal.hpp"

namespace frit::cli {
namespace {

std::string readable_size(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.1f} GB", size / 1e9);
  return size >= 1e6 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.1f} kB", size / 1e3);
}

bool ask_to_delete(int64_t bytes) {
  std::cerr << fmt::format("Delete these, and free {}? [y/N] ", readable_size(bytes));
  std::string answer;
  if (std::getline(std::cin, answer)) return is_yes(answer);
  note("");
  throw Error(ErrorKind::value, "there was no answer, so nothing was deleted: --yes deletes without asking");
}

}  // namespace

void pull(const std::string& model) {
  const InterruptScope interruptible;
  print(printable(pull_model(model, progress_bar()).string()) + "\n");
}

void list_models(bool json) {
  constexpr size_t kShownDigits = 12;
  Json report = Json::array();
  Table rows{{"model", "commit", "size"}};
  for (const auto& [name, commit, path, bytes] : cached_models()) {
    report.push_back({{"name", name}, {"commit", commit}, {"path", path.string()}, {"bytes", bytes}});
    rows.push_back({name, commit.empty() ? "unfinished" : commit.substr(0, kShownDigits), readable_size(bytes)});
  }
  if (json) return print_json(report);
  if (report.empty()) return note("no models are cached: `frit pull owner/name` downloads one");
  print_table(rows);
}

void remove_cached(const std::string& model, bool asks) {
  int64_t bytes = 0;
  const bool deleted = remove_model(model, [&](const Removal& removal) {
    for (const std::filesystem::path& path : removal.paths) note(path.string());
    bytes = removal.bytes;
    return !asks || ask_to_delete(bytes);
  });
  if (!deleted) throw Error(ErrorKind::cancelled, "nothing was deleted");
  note(fmt::format("freed {}", readable_size(bytes)));
}

}  // namespace frit::cli
