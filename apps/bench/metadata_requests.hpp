// What `bench metadata` asks of its servers.
#pragma once

#include "formats/wire/messages/typed_message.hpp"

namespace jitstager::apps {

enum class FileOperation : uint8_t { create, inspect, set_aside, remove };

/// All ranks work on their files of `steps` steps in a collective job, as stagers do.
struct WorkTogether {
  using Reply = int;  ///< The hops between ranks on the longest path.
  FileOperation operation = FileOperation::create;
  size_t steps = 0;
};

/// The baseline: a rank works only on its own files, so the client must ask each rank.
struct WorkAlone {
  using Reply = wire::NoReply;
  FileOperation operation = FileOperation::create;
  size_t steps = 0;
};

struct StopServing {
  using Reply = wire::NoReply;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkTogether, operation, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkAlone, operation, steps)

}  // namespace jitstager::apps
