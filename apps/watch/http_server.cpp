#include "apps/watch/http_server.hpp"

#include <fmt/format.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <sodium.h>

#include <optional>
#include <regex>

#include "formats/posix/error.hpp"
#include "formats/wire/data/text.hpp"
#include "smarttap/transport/channel.hpp"

namespace jitstager::apps {
namespace {

/// It leaves room for the largest snippet, as JSON. The library limits the headers to 32 kB.
constexpr size_t max_body = 1 << 20;
constexpr unsigned max_http_connections = 64;
constexpr unsigned idle_seconds = 30;

std::string new_token() { return to_hex(transport::random_key().substr(0, 16)); }

HttpResponse refusal(unsigned status, const std::string& reason) {
  return {status, "text/plain; charset=utf-8", reason + "\n"};
}

}  // namespace

/// One request, for which the library calls back with the headers, each part of the body, and its
/// end.
struct HttpExchange {
  MHD_Connection* connection;
  HttpRequest request;

  std::string value(MHD_ValueKind kind, const char* name) const {
    const char* found = MHD_lookup_connection_value(connection, kind, name);
    return found != nullptr ? found : "";
  }

  std::optional<HttpResponse> objection(const std::string& token) const {
    // The port may be another at the browser's end of `ssh -L`.
    static const std::regex loopback(R"((localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?)");
    const std::string host = value(MHD_HEADER_KIND, "Host");
    const std::string origin = value(MHD_HEADER_KIND, "Origin");
    if (!std::regex_match(host, loopback))
      return refusal(MHD_HTTP_FORBIDDEN, "This page is served only as localhost or 127.0.0.1.");
    if (!origin.empty() && origin != "http://" + host)
      return refusal(MHD_HTTP_FORBIDDEN, "Requests from other pages are refused.");
    const std::string given = value(MHD_GET_ARGUMENT_KIND, "token");
    if (given.size() != token.size() ||
        sodium_memcmp(given.data(), token.data(), token.size()) != 0)
      return refusal(MHD_HTTP_FORBIDDEN,
                     "Open the whole address that `jitstager watch` has printed, with its token.");
    if (!value(MHD_HEADER_KIND, "Transfer-Encoding").empty())
      return refusal(MHD_HTTP_LENGTH_REQUIRED, "A request must give its length.");
    const std::string length = value(MHD_HEADER_KIND, "Content-Length");
    if (!length.empty() && to_number<uint64_t>(length).value_or(UINT64_MAX) > max_body)
      return refusal(MHD_HTTP_CONTENT_TOO_LARGE, "A request may have at most 1 MiB.");
    return std::nullopt;
  }

  MHD_Result respond(HttpResponse answer) const {
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
        MHD_create_response_from_buffer(answer.body.size(), answer.body.data(),
                                        MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    for (const auto& [name, text] : {std::pair{"Content-Type", answer.content_type.c_str()},
                                     {"Cache-Control", "no-store"},
                                     {"Referrer-Policy", "same-origin"},
                                     {"X-Content-Type-Options", "nosniff"},
                                     {"X-Frame-Options", "DENY"}}) {
      MHD_add_response_header(response.get(), name, text);
    }
    return MHD_queue_response(connection, answer.status, response.get());
  }

  static MHD_Result advance(void* owner, MHD_Connection* connection, const char* path,
                            const char* method, const char* /*version*/, const char* part,
                            size_t* part_size, void** state) try {
    const auto& server = *static_cast<HttpServer*>(owner);
    auto* exchange = static_cast<HttpExchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange = new HttpExchange{connection, {method, path}};
      const std::optional<HttpResponse> refused = exchange->objection(server.token_);
      return refused ? exchange->respond(*refused) : MHD_YES;
    }
    if (*part_size == 0) return exchange->respond(server.handler_(exchange->request));
    exchange->request.body.append(part, std::exchange(*part_size, 0));
    return MHD_YES;
  } catch (const std::exception&) {
    return MHD_NO;  // The connection is closed.
  }

  static void finish(void* /*owner*/, MHD_Connection* /*connection*/, void** state,
                     MHD_RequestTerminationCode /*code*/) {
    delete static_cast<HttpExchange*>(std::exchange(*state, nullptr));
  }
};

HttpServer::HttpServer(uint16_t port, Handler handler)
    : token_(new_token()), handler_(std::move(handler)), daemon_(nullptr, MHD_stop_daemon) {
  sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  daemon_.reset(MHD_start_daemon(
      MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, port, nullptr,
      nullptr, HttpExchange::advance, this, MHD_OPTION_SOCK_ADDR, &address,
      MHD_OPTION_NOTIFY_COMPLETED, HttpExchange::finish, nullptr, MHD_OPTION_CONNECTION_LIMIT,
      max_http_connections, MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds, MHD_OPTION_END));
  if (!daemon_)
    throw Error(fmt::format("cannot listen on port {}; choose another with --port", port));
}

uint16_t HttpServer::port() const {
  return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
}

std::string HttpServer::address() const {
  return fmt::format("http://127.0.0.1:{}/?token={}", port(), token_);
}

}  // namespace jitstager::apps
