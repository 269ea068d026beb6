// nu_plugin_frit: the handshake, and the loop that hands Nu's calls to threads.
#include <unistd.h>

#include <csignal>

#include "command.hpp"
#include "workers.hpp"

namespace frit::nu {
namespace {

class Server {
 public:
  /// Whatever a driver prints must not land among the messages, so they get a descriptor of their own.
  Server() : plugin_(dup(STDOUT_FILENO)) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    // Where two have one name, the first stays.
    for (const auto& group : {conversion_commands(), matrix_commands(), model_commands(), operator_commands()}) {
      for (const Command& command : group)
        commands_.emplace(command.name.empty() ? "frit" : "frit " + command.name, command);
    }
  }

  void serve() {
    plugin_.engine.write("\x07msgpack");
    MessageReader reader(STDIN_FILENO);
    for (Message message; (message = reader.next()).root && message.root.tag() != "Goodbye";) {
      const Node body = message.root.body();
      if (message.root.tag() == "Hello") {
        // Nu refuses any minor version but its own, and we speak those of all.
        const Packed hello = Packed::map(
            {{"protocol", "nu-plugin"}, {"version", body["version"].text()}, {"features", Packed::array({})}});
        plugin_.engine.send(tagged("Hello", hello));
      } else if (message.root.tag() != "Call") {
        plugin_.engine.deliver(message);
      } else if (const Node operation = body.at(1)["CustomValueOp"]; operation.at(1).tag() == "Dropped") {
        plugin_.handles.drop(operation.at(0)["item"]);
        plugin_.engine.respond(body.at(0).integer(), tagged("PipelineData", "Empty"));
      } else {
        workers_.start([this, message, since = plugin_.engine.interrupts()] { answer(message.root.body(), since); });
      }
    }
  }

 private:
  void answer(Node numbered, int interrupts) {
    const int64_t id = numbered.at(0).integer();
    const Node call = numbered.at(1);
    const Span span(call.tag() == "Run" ? call.body()["call"]["head"] : call.body().at(0)["span"]);
    try {
      call.tag() == "Run" ? run(id, call.body(), interrupts) : plugin_.engine.respond(id, response_to(call, span));
    } catch (const std::bad_alloc&) {
      plugin_.engine.respond(id, tagged("Error", labelled_error("out of memory", span)));
    } catch (const std::exception& error) {
      plugin_.engine.respond(id, tagged("Error", labelled_error(error.what(), span)));
    }
  }

  void run(int64_t id, Node given, int interrupts) {
    const Invocation call(plugin_, id, given, interrupts);
    const auto found = commands_.find(given["name"].text());
    if (found == commands_.end())
      refuse("there is no `{}` in this plugin: check FRIT_OPS_PATH, or run `plugin add` again", given["name"].text());
    if (found->second.stream) return found->second.stream(call);
    std::unique_lock turn(plugin_.turn);
    plugin_.engine.require_uninterrupted(interrupts);
    Packed result = found->second.run(call);
    turn.unlock();
    plugin_.engine.respond(id, value_response(std::move(result)));
  }

  Packed response_to(Node call, Span span) {
    if (call.tag() == "Metadata") return tagged("Metadata", tagged("version", version()));
    if (call.tag() == "GetCompletion") return tagged("CompletionItems", {});
    if (call.tag() == "CustomValueOp") {
      const std::lock_guard turn(plugin_.turn);
      return operate_on_handle(plugin_.handles, call.body().at(0)["item"], call.body().at(1), span);
    }
    if (call.tag() != "Signature") refuse("the frit plugin does not know the call {}", call.tag());
    std::vector<Packed> signatures;
    signatures.reserve(commands_.size());
    for (const auto& [name, command] : commands_) signatures.push_back(command.signature());
    return tagged("Signature", Packed::array(signatures));
  }

  Plugin plugin_;
  Workers workers_;
  std::map<std::string, Command, std::less<>> commands_;
};

}  // namespace
}  // namespace frit::nu

int main(int count, char** arguments) {
  if (count != 2 || std::string_view(arguments[1]) != "--stdio") {
    std::fputs("This is a plugin of Nushell. In Nu, run `plugin add` with its path, and then `plugin use frit`.\n",
               stderr);
    return 2;
  }
  // Ctrl-C comes as a message, and Nu may hang up at any time.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  std::optional<frit::nu::Server> server;
  try {
    server.emplace().serve();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nu_plugin_frit: %s\n", error.what());
    _exit(1);
  }
  _exit(0);  // Calls that are still running have nobody to answer to.
}
