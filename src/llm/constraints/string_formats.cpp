#include "llm/constraints/string_formats.hpp"

#include "core/fail.hpp"

namespace frit::llm {
namespace {

std::map<std::string, std::string> format_regexes() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string date =
      fmt::format("([1-9]\\d{{3}}-{0}|([1-9]\\d{1}|([2468][048]|[13579][26])00)-02-29)", day, by_four);
  const std::string clock = "([01]\\d|2[0-3]):[0-5]\\d";
  const std::string time = fmt::format("{0}:[0-5]\\d(\\.\\d{{1,9}})?(Z|[+-]{0})", clock);
  const std::string of_day = "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)";
  const std::string byte = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
  const std::string label = "[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?";
  const std::string host = fmt::format("{0}(\\.{0}){{0,5}}", label);
  const std::string group = "[0-9a-f]{1,4}";
  const std::string in_uri = "([\\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*";
  return {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", fmt::format("P((\\d+Y(\\d+M(\\d+D)?)?|\\d+M(\\d+D)?|\\d+D)({0})?|{0}|\\d+W)", of_day)},
      {"email", "[\\w+-]+(\\.[\\w+-]+)*@" + host},
      {"hostname", host},
      {"ipv4", fmt::format("{0}(\\.{0}){{3}}", byte)},
      {"ipv6", fmt::format("{0}(:{0}){{7}}|({0}(:{0}){{0,3}})?::({0}(:{0}){{0,2}})?", group)},
      {"uri", fmt::format("[a-z][a-z0-9+.-]*://{0}(:\\d{{1,5}})?([/?]{1})?(#{1})?", host, in_uri)},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"},
  };
}

}  // namespace

std::string format_regex(const Subschema& format) {
  static const std::map<std::string, std::string> regexes = format_regexes();
  format.expect(format.json->is_string(), "a string");
  const auto found = regexes.find(format.json->get<std::string>());
  if (found == regexes.end()) format.refuse("as " + format.json->dump());
  return found->second;
}

}  // namespace frit::llm
