// frit devices --check
#include <fmt/core.h>

#include <algorithm>

#include "commands.hpp"
#include "frit/error.hpp"
#include "json_output.hpp"
#include "known_answers.hpp"

namespace frit::cli {
namespace {

struct Outcome {
  bool passed = false;
  /// There is none if the device failed with `message`.
  std::optional<double> error{};
  std::string message{};
};

Outcome attempt(const Problem& problem, Device device) {
  try {
    const double error = problem.solve(device).error();
    return {.passed = error <= problem.tolerance, .error = error};
  } catch (const std::exception& failure) {
    return {.message = failure.what()};
  }
}

std::string line_of(const Problem& problem, const Outcome& outcome) {
  const std::string found = outcome.error
                                ? fmt::format("error {:.1e}, tolerance {:.1e}", *outcome.error, problem.tolerance)
                                : printable(outcome.message);
  return fmt::format("{:<6}{:<32}{}\n", outcome.passed ? "ok" : "FAIL", problem.name, found);
}

Json json_of(const Problem& problem, const Outcome& outcome) {
  Json entry{{"name", problem.name}, {"passed", outcome.passed}, {"error", nullptr}, {"tolerance", problem.tolerance}};
  if (outcome.error) entry["error"] = *outcome.error;
  if (!outcome.error) entry["message"] = outcome.message;
  return entry;
}

std::vector<Problem> chosen_problems(const std::vector<std::string>& only) {
  const auto matches = [](const Problem& problem, const std::string& part) {
    return problem.name.find(part) != std::string::npos;
  };
  std::vector<Problem> problems = known_problems();
  for (const std::string& part : only) {
    if (std::ranges::none_of(problems, [&](const Problem& each) { return matches(each, part); }))
      throw Error(ErrorKind::value, fmt::format("--only: no check has '{}' in its name", part));
  }
  if (problems.empty()) throw Error(ErrorKind::runtime, "this build has none of the operators that are checked");
  std::erase_if(problems, [&](const Problem& each) {
    return !only.empty() && std::ranges::none_of(only, [&](const std::string& part) { return matches(each, part); });
  });
  return problems;
}

}  // namespace

void check_devices(const CheckArguments& arguments, bool json) {
  const std::vector<Problem> problems = chosen_problems(arguments.only);
  const std::vector<Device> chosen = arguments.device.empty() ? devices() : std::vector{Device(arguments.device)};
  // Each line is shown at once, so that a driver which hangs or crashes leaves a report.
  const auto show = [json](const std::string& text) {
    if (!json) print(text);
  };
  show(fmt::format("frit {}\n", version()));
  Json report{{"version", version()}, {"devices", Json::array()}};
  int failures = 0;
  for (const Device device : chosen) {
    show(fmt::format("\n{}: {}\n{}\n", device.id(), printable(device.name()), printable(device.features())));
    Json checks = Json::array();
    for (const Problem& problem : problems) {
      const Outcome outcome = attempt(problem, device);
      show(line_of(problem, outcome));
      checks.push_back(json_of(problem, outcome));
      failures += outcome.passed ? 0 : 1;
    }
    report["devices"].push_back(
        {{"id", device.id()}, {"name", device.name()}, {"features", device.features()}, {"checks", checks}});
  }
  if (json) print_json(report);
  const size_t count = problems.size() * chosen.size();
  if (failures > 0) throw Error(ErrorKind::runtime, fmt::format("{} of {} checks failed", failures, count));
  show(fmt::format("\n{} of {} checks passed\n", count, count));
}

}  // namespace frit::cli
