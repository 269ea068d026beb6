#include "core/ranks/negotiation.hpp"

#include "core/fail.hpp"
#include "core/ranks/host_messages.hpp"

namespace frit {
namespace {

struct Ballot {
  Negotiation::Numbers numbers;
  uint64_t terms;
  /// An `ErrorKind`, or 0.
  uint8_t failure;
  /// The start of the terms, or of the error's message.
  std::array<char, 295> text;
};

Error as_error(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return {error != nullptr ? error->kind() : ErrorKind::runtime, failure.what()};
}

}  // namespace

Negotiation::Party& Negotiation::party_of(const Group& group) {
  const auto known = std::ranges::find(parties_, &group.state(), [](const Party& each) { return &each.group.state(); });
  return known != parties_.end() ? *known : parties_.emplace_back(Party{group});
}

void Negotiation::enrol(const Schema& schema, void* arguments) {
  bool is_first = true;
  for (const Field& field : schema.fields) {
    if (field.kind != FieldKind::group) continue;
    auto& group = *static_cast<std::optional<Group>*>(field.locate(arguments));
    if (!group) group = is_first ? Group::world() : Group();
    is_first = false;
    if (schema.communicates) agree(*group, schema.name);
  }
}

void Negotiation::agree(const Group& group, std::string_view terms) {
  std::string& all = party_of(group).terms;
  all.append(all.empty() ? "" : ", ").append(terms);
}

const std::vector<Negotiation::Numbers>& Negotiation::gather(const Group& group, Numbers mine) {
  return gathered_.emplace_front(&group, poll(&party_of(group), mine)).second;
}

const std::vector<Negotiation::Numbers>& Negotiation::gathered(const Group& group) const {
  for (const auto& [asked, numbers] : gathered_) {
    if (asked == &group) return numbers;
  }
  fail(ErrorKind::runtime, "its shape rule has not gathered the sizes that it plans with");
}

std::vector<Negotiation::Numbers> Negotiation::ask(const Party& party, Numbers mine,
                                                   const std::optional<Error>& failure) const {
  Ballot own{};
  own.numbers = mine;
  own.terms = fingerprint(party.terms);
  own.failure = failure ? static_cast<uint8_t>(failure->kind()) : 0;
  std::string_view(failure ? failure->what() : party.terms.c_str()).copy(own.text.data(), own.text.size() - 1);
  const std::vector<Ballot> ballots = gather_values(party.group, own, timeout.value_or(party.group.timeout()));
  for (size_t rank = 0; rank < ballots.size(); ++rank) {
    const Ballot& ballot = ballots[rank];
    if (ballot.failure != 0) fail(ErrorKind{ballot.failure}, "on rank {}: {}", rank, ballot.text.data());
  }
  std::vector<Numbers> numbers;
  for (const Ballot& ballot : ballots) {
    require(ballot.terms == ballots[0].terms, "the ranks disagree: rank 0 has ({}), but rank {} has ({})",
            ballots[0].text.data(), numbers.size(), ballot.text.data());
    numbers.push_back(ballot.numbers);
  }
  return numbers;
}

std::vector<Negotiation::Numbers> Negotiation::poll(const Party* asked, Numbers mine, std::optional<Error> failure) {
  std::vector<Numbers> answers;
  const auto settle_with = [&](const Party& party) {
    try {
      std::vector<Numbers> numbers = ask(party, mine, failure);
      if (&party == asked) answers = std::move(numbers);
    } catch (const std::exception& error) {
      if (!failure) failure = as_error(error);
    }
  };
  for (const Party& party : parties_) settle_with(party);
  // What only one column of a grid has found spreads along the rows.
  if (parties_.size() > 1) settle_with(parties_.front());
  all_know_of_failure_ = failure.has_value();
  if (failure) throw Error(*failure);
  return answers;
}

void Negotiation::report_error(const std::exception& error) noexcept {
  try {
    if (!all_know_of_failure_ && !parties_.empty()) poll(nullptr, {}, as_error(error));
  } catch (const std::exception&) {
    return;  // It is the error that has just been sent.
  }
}

}  // namespace frit
