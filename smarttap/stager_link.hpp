// A tap's conversation with its stager. One thread owns it.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "smarttap/parcel.hpp"
#include "smarttap/transport/channel.hpp"
#include "smarttap/transport/endpoint.hpp"

namespace jitstager::tap {

class StagerLink {
 public:
  /// Opens an endpoint and says hello. `memory` may be null.
  StagerLink(const wire::Contact& contact, const Identity& identity,
             const transport::MemoryFile* memory);

  const std::string& key() const { return key_; }
  /// "stager 3", for messages.
  const std::string& name() const { return name_; }

  void send(const wire::Message& message);
  /// Asks the stager to pull the parcel, which unless `mapped` is opened to fi_read.
  void offer(const Parcel& parcel, uint64_t first_step, bool mapped);
  void withdraw(uint64_t step) { exposed_.erase(step); }

  /// Also keeps the heartbeat going. Packets that are not the stager's are ignored.
  std::vector<wire::Message> poll(double seconds);
  void wake() { endpoint_.wake(); }

  bool has_failed() const { return endpoint_.has_failed(peer_); }
  double last_heard() const { return last_heard_; }

 private:
  Identity identity_;
  std::string key_;
  std::string name_;
  double heartbeat_period_;
  transport::Endpoint endpoint_;
  transport::Endpoint::Peer peer_;
  transport::Channel channel_;
  std::map<uint64_t, std::vector<transport::Registration>> exposed_;
  std::set<std::string> kernels_sent_;
  double last_heard_ = 0;
  double last_sent_ = 0;
};

}  // namespace jitstager::tap
