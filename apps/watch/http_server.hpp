// An HTTP server on loopback that answers only a browser which has been given its address. A
// request can run code in the user's job, and other users of the host, and other sites' pages, can
// reach the port too.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

struct MHD_Daemon;

namespace jitstager::apps {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string body;
};

struct HttpResponse {
  unsigned status = 200;
  std::string content_type;
  std::string body;
};

class HttpServer {
 public:
  /// It is called on a connection's own thread, and only for a request that has passed the checks.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  /// Port 0 stands for any free one. Throws Error if it cannot listen.
  HttpServer(uint16_t port, Handler handler);

  uint16_t port() const;
  /// What to open in a browser. It holds the secret token.
  std::string address() const;

 private:
  friend struct HttpExchange;

  std::string token_;
  Handler handler_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace jitstager::apps
