// libfabric, loaded at run time.
//
// Loading it lets libinfinipath take SIGINT, SIGTERM, SIGSEGV and other signals, before main() if
// it is linked. So we load it ourselves and put the handlers back.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace jitstager::transport {

/// The functions that libfabric exports. The rest of its interface is inline.
struct FabricLibrary {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
};

/// The first call takes a few tenths of a second. Make it on the program's own thread, or the
/// program could install a handler meanwhile that we then undo. Throws Error if it cannot load.
const FabricLibrary& fabric_library();

}  // namespace jitstager::transport
