// How the ranks that plan one operator make sure that they all can run it, and mean the same.
//
// They hold polls, in which each sends the others its terms or its error. Every plan ends with one, and a rank that
// fails earlier takes part in whichever poll the others come to next. So an error on one rank is an error on all.
// A poll always asks every group, in the same order, so that ranks in a grid of two groups never wait in a circle.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <vector>

#include "frit/error.hpp"
#include "frit/schema.hpp"

namespace frit {

class Negotiation {
 public:
  using Numbers = std::array<int64_t, 2>;

  /// Runs `body`, and then polls every group that has been enrolled.
  template <class Body>
  void conduct(const Body& body) {
    try {
      body();
      if (!parties_.empty()) poll();
    } catch (const std::exception& error) {
      report_error(error);
      throw;
    }
  }

  /// Gives the operator's groups their defaults, and agrees on its name with each.
  void enrol(const Schema& schema, void* arguments);
  /// The group's next poll fails unless every rank has given the same terms.
  void agree(const Group& group, std::string_view terms);
  /// Polls at once, and gives the numbers of each rank. The same `Group` object gives them again in `gathered`.
  const std::vector<Numbers>& gather(const Group& group, Numbers mine);
  const std::vector<Numbers>& gathered(const Group& group) const;

  /// Takes this error to the poll that the other ranks come to next.
  void report_error(const std::exception& error) noexcept;

  /// In place of the groups' own.
  std::optional<double> timeout;

 private:
  struct Party {
    Group group;
    std::string terms{};
  };

  Party& party_of(const Group& group);
  /// Gives the numbers of the ranks of `asked`.
  std::vector<Numbers> poll(const Party* asked = nullptr, Numbers mine = {}, std::optional<Error> failure = {});
  std::vector<Numbers> ask(const Party& party, Numbers mine, const std::optional<Error>& failure) const;

  std::list<Party> parties_;
  bool all_know_of_failure_ = false;
  std::list<std::pair<const Group*, std::vector<Numbers>>> gathered_;
};

}  // namespace frit
