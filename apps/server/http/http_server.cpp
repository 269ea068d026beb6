#include "server/http/http_server.hpp"

#include <sys/resource.h>

#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <set>

#include "frit/error.hpp"
#include "server/http/connection.hpp"

namespace frit::server {
namespace {

/// So many connections past the limit are told so. Further ones wait in the kernel's backlog.
constexpr int kMostRefusals = 64;

/// The usual soft limit of 1,024 is there only for programs that call `select`.
void allow_more_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

Tcp::endpoint resolve(asio::io_context& events, const ServerOptions& options) {
  ErrorCode error;
  const auto found = Tcp::resolver(events).resolve(options.host, "", error);
  if (error || found.empty())
    throw Error(ErrorKind::io, fmt::format("cannot find the host '{}': {}", options.host, error.message()));
  return {found.begin()->endpoint().address(), options.port};
}

std::string url_of(const Tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return fmt::format("http://{}:{}", endpoint.address().is_v6() ? "[" + address + "]" : address, endpoint.port());
}

}  // namespace

class HttpServer::Listener {
 public:
  explicit Listener(const ServerOptions& options) : options_(options), endpoint_(resolve(*events_, options)) {}

  bool is_loopback() const { return endpoint_.address().is_loopback(); }

  void listen() {
    allow_more_files();
    ErrorCode error;
    acceptor_.open(endpoint_.protocol(), error);
    if (!error) acceptor_.set_option(Socket::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint_, error);
    if (!error) acceptor_.listen(Socket::max_listen_connections, error);
    if (error) throw Error(ErrorKind::io, fmt::format("cannot listen on {}: {}", url_of(endpoint_), error.message()));
  }

  void run(HttpHandler& handler) {
    handler_ = &handler;
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    await_signal();
    tick();
    options_.log("listening on " + url_of(acceptor_.local_endpoint()));
    while (!events_->stopped()) {
      try {
        events_->run();
      } catch (const std::exception& error) {
        options_.log(error.what());
      }
    }
  }

  void abort() {
    asio::post(*events_, [this] { stop(&Connection::close); });
  }

 private:
  /// Connections leave the set as they close.
  std::vector<std::shared_ptr<Connection>> open_connections() const {
    return {connections_.begin(), connections_.end()};
  }

  /// After an error, such as a lack of file descriptors, the next tick tries again.
  void accept() {
    if (is_accepting_ || is_stopping() || std::ssize(connections_) - kMostRefusals >= options_.max_connections) return;
    is_accepting_ = true;
    acceptor_.async_accept([this](ErrorCode error, Socket socket) {
      is_accepting_ = false;
      if (error || is_stopping()) return;
      admit(std::move(socket));
      accept();
    });
  }

  void admit(Socket socket) {
    const bool has_room = std::ssize(connections_) < options_.max_connections;
    const auto connection = std::make_shared<Connection>(
        std::move(socket),
        Connection::Setting{
            .events = events_,
            .handler = *handler_,
            .timeout = std::chrono::seconds(options_.client_timeout),
            .refusal =
                has_room ? "" : fmt::format("the server has its limit of {} connections", options_.max_connections),
            .on_close = [this](const std::shared_ptr<Connection>& closed) {
              connections_.erase(closed);
              accept();
              end_if_drained();
            }});
    connections_.insert(connection);
    connection->start();
  }

  /// One timer serves all deadlines, as a stream would otherwise set its own for each token.
  void tick() {
    timer_.expires_after(std::chrono::seconds(1));
    timer_.async_wait([this](ErrorCode error) {
      if (!error && !is_drained()) tick();
    });
    for (const auto& connection : open_connections()) connection->check_deadline(Clock::now());
    accept();
  }

  void await_signal() {
    signals_.async_wait([this](ErrorCode error, int /*signal*/) {
      if (error) return;
      if (is_stopping()) return stop(&Connection::close);
      await_signal();
      stop(&Connection::drain);
      if (!is_drained()) options_.log("finishing the answers under way; a second signal drops them");
    });
  }

  void stop(void (Connection::*how)()) {
    ErrorCode ignored;
    acceptor_.close(ignored);
    for (const auto& connection : open_connections()) std::invoke(how, *connection);
    end_if_drained();
  }

  bool is_stopping() const { return !acceptor_.is_open(); }
  bool is_drained() const { return is_stopping() && connections_.empty(); }

  /// The event loop then runs out of work.
  void end_if_drained() {
    if (!is_drained()) return;
    timer_.cancel();
    signals_.cancel();
  }

  const ServerOptions& options_;
  /// An engine's thread may post to it even after the listener has gone.
  std::shared_ptr<asio::io_context> events_ = std::make_shared<asio::io_context>(1);
  Tcp::endpoint endpoint_;
  asio::basic_socket_acceptor<Tcp, asio::io_context::executor_type> acceptor_{*events_};
  asio::signal_set signals_{*events_};
  asio::steady_timer timer_{*events_};
  HttpHandler* handler_ = nullptr;
  std::set<std::shared_ptr<Connection>> connections_;
  bool is_accepting_ = false;
};

HttpServer::HttpServer(const ServerOptions& options) : listener_(std::make_unique<Listener>(options)) {}

HttpServer::~HttpServer() = default;

bool HttpServer::is_loopback() const { return listener_->is_loopback(); }

void HttpServer::listen() { listener_->listen(); }

void HttpServer::run(HttpHandler& handler) { listener_->run(handler); }

void HttpServer::abort() { listener_->abort(); }

}  // namespace frit::server
