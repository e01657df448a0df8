// What taps and stagers say to each other, and the contact file through which they meet.
// wire.fbs is the encoding. Decoding verifies the bytes and throws Error if they are not sound.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/wire/data/operator.hpp"
#include "formats/wire/data/schema.hpp"
#include "formats/wire/data/step.hpp"

namespace jitstager::wire {

enum class Transport : uint8_t { automatic, fabric, file, null };
enum class Placement : uint8_t { tap, stager, automatic };
enum class WhenLate : uint8_t { send, wait };
enum class WhenFull : uint8_t { wait, spill, drop };
/// `fused` decides tile by tile what to prefetch. The last three are forms of it that assume few
/// scattered survivors, many survivors, and survivors in runs.
enum class Strategy : uint8_t { fused, two_pass, sparse, dense, clustered };

/// A kernel's arguments by name, each as its value's bytes.
using NamedArguments = std::map<std::string, uint64_t>;

/// One of the kernels that an operator can be compiled to. All give the same bits.
struct Variant {
  Strategy strategy = Strategy::fused;
  NamedArguments folded;  ///< Compiled in as constants, so it serves only these values.
  /// The filters' tests, as a set of bits for each stage. A stage runs only on the records that the
  /// earlier ones leave undecided. Without any, the filters run as they are written.
  std::vector<uint32_t> stages;

  bool operator==(const Variant&) const = default;
};

constexpr size_t max_filter_tests = 32;

/// One of the filters' tests, as timed on a sample of a block.
struct TestCost {
  std::string text;
  double seconds = 0;    ///< For each record.
  double undecided = 0;  ///< The share of records that it leaves to the other tests.

  bool operator==(const TestCost&) const = default;
};

/// What making a block cost the tap, for the specializer.
struct KernelCost {
  double kernel_seconds = 0;
  double copy_seconds = 0;  ///< Packing raw records.
  double stalled = 0;       ///< Seconds spent waiting for a buffer.
  double compile_seconds = 0;
  uint64_t mixed_tiles = 0;  ///< Tiles of which the kernel kept some records but not all.
  Variant variant;
  NamedArguments arguments;
  std::vector<TestCost> tests;

  bool operator==(const KernelCost&) const = default;
};

/// The memory that holds a section's values, and the two ways of reaching it.
struct Region {
  uint64_t size = 0;
  uint64_t file_offset = 0;  ///< In the tap's memory file, or after a stored frame's header.
  uint64_t address = 0;      ///< For fi_read.
  uint64_t key = 0;

  bool operator==(const Region&) const = default;
};

struct Section {
  /// `subjects` holds the summarised functions' values for every record that the kernel saw. It is
  /// not pulled, but kept for the stagers' questions. `cells` is one column of bytes, in which
  /// the frame's slabs lie.
  enum class Kind : uint8_t { raw_records, cooked_records, subjects, cells };

  Kind kind = Kind::raw_records;
  Schema schema;
  uint64_t rows = 0;
  std::vector<uint64_t> offsets;  ///< Of each column in the region.
  Region region;
  uint64_t records_in = 0;  ///< Of a cooked section: how many records the kernel saw.
  Faults faults;
  uint32_t runaways = 0;

  bool operator==(const Section&) const = default;
};

/// Describes a block, whose values lie outside it so that they can exceed FlatBuffers' 2 GiB.
/// Cooked records come before raw ones; a block has both if its kernel was abandoned midway.
/// Sent to a stager, a frame is the request to pull the block.
struct Frame {
  std::string stream;
  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint64_t step = 0;
  StepInfo info;
  uint32_t version = 0;  ///< Of the operator that cooked it; 0 if all is raw.
  std::vector<Section> sections;
  double interval_began = 0;  ///< Wall time at which the compute interval before the step began.
  double began = 0;           ///< Wall time of smarttap_begin.
  double blocked = 0;         ///< Seconds spent in smarttap_chunk and smarttap_end.
  std::string remark;         ///< Why a block that should have been cooked is raw.
  bool dropped = false;       ///< The tap lost the block; the remark says why.
  std::map<std::string, std::string> parameters;  ///< Of the cooked section: every PARAM's value.
  Schema input;                                   ///< The columns that the kernel read.
  std::string summary;  ///< Of the cooked section: an encoded features::Summary, if there is one.
  KernelCost kernel_cost;
  std::string kernel;         ///< The hash of the kernel's C.
  std::string kernel_source;  ///< That C, unless the stager has had it from this tap.
  std::string spill_path;     ///< If set, the block is offered from this spill file.
  /// It is the first step of a tap that had met no launch, and so numbered its steps itself.
  bool opens_alone = false;
  std::string slabs;  ///< An encoded grid::Manifest, if the block has arrays.
  /// These two identify the block: a random id that the tap drew when it was opened, and how many
  /// steps it had ended before. `step` does not, since another simulation may use the same number.
  /// The id is odd. A spill file from before format version 4 has none, and is read with an even
  /// one made of its checksum.
  uint64_t tap = 0;
  uint64_t local_step = 0;
  uint64_t job = 0;  ///< A hash of the name of the tap's parallel job, or 0 if that is not known.
  bool takes_interval = false;  ///< The simulation has asked whether a new interval is requested.

  bool operator==(const Frame&) const = default;
};

/// The remark of a frame that was dropped as --when-full says.
constexpr std::string_view dropped_when_full_remark =
    "its memory was full, and --when-full says drop";

/// A tap's first message.
struct Hello {
  std::string stream;
  uint32_t rank = 0;
  uint32_t ranks = 1;
  std::string address;
  std::string memory_path;  ///< The tap's memory file under /proc; empty if it has none.
  std::string memory_name;  ///< Random, so that the path on another host cannot be mistaken for it.
  /// Set by a tap that has lost earlier stagers: the oldest step that it has not seen settled.
  std::optional<uint64_t> resume_step;
  /// The tap chose its steps' numbers itself, having met no stagers, and will take others.
  bool opens_alone = false;
  uint64_t tap = 0;         ///< As in its frames.
  uint64_t local_step = 0;  ///< That of `resume_step`.
  uint64_t job = 0;         ///< As in its frames.
};

/// Whether taps with these values of `job` are known to belong to different simulations.
constexpr bool jobs_differ(uint64_t one, uint64_t other) {
  return one != 0 && other != 0 && one != other;
}

/// The steps from `first` up to, but not including, `end`.
struct StepRange {
  uint64_t first = 0;
  uint64_t end = 0;
};

/// Tells a tap which operators to run. A non-zero `swap` also asks for a Fence.
struct OperatorSchedule {
  uint64_t first_step = 0;  ///< The first step that the stagers expect.
  History versions;
  uint64_t swap = 0;
  bool mapped = false;  ///< The stager maps the tap's memory and needs no keys for fi_read.
  /// The tap's own count for `first_step`. The stagers will not take its earlier steps.
  uint64_t first_local_step = 0;
  /// Those of the earlier steps that are stored, in the tap's own count. It must spill the others.
  std::vector<StepRange> stored;
  std::vector<uint64_t> raw_steps;  ///< These are to be sent raw, for `jitstager try`.
};

/// A tap's promise to cook nothing from `step` on until it gets new operators.
struct Fence {
  uint64_t swap = 0;
  uint64_t step = 0;
  bool has_reached_awaited = false;  ///< It has come to the timestep that some version awaits.
};

/// Asks the stager to try a compilation, in a process that may crash, before the tap does.
struct VetRequest {
  uint64_t ticket = 0;
  Operator op;
  Layout layout;
  Variant variant;
};

struct VetResult {
  uint64_t ticket = 0;
  bool accepted = false;
  bool ask_again = false;  ///< The compiler failed, which says nothing about the snippet.
};

/// The step is stored, or journalled as a gap: its buffers are the tap's again.
struct Release {
  uint64_t step = 0;
  bool is_stored = false;  ///< Only then may the tap remove a spill file of it.
};

/// The tap has sent its last frame.
struct Close {};

/// The stager's last message. The tap spills whatever has not been released.
struct Dismiss {
  std::string reason;
};

struct Heartbeat {
  /// From a stager: the seconds since the stagers last made progress that can help this stream.
  double idle = 0;
  std::string waiting_for;  ///< Who holds the stream up, if that is known.
};

/// What the stagers know before a step, as an encoded features::FeatureSet.
struct FeatureUpdate {
  std::string feature_set;
};

/// Asks for finer counts of a block's subjects, as encoded features::RangeQueries.
struct Question {
  uint64_t step = 0;
  std::string queries;
};

struct Reply {
  uint64_t step = 0;
  std::string answers;
};

/// The specializer's choices. They change what a step costs and never what it holds, so a tap
/// adopts them whenever they arrive.
struct Tuning {
  Placement placement = Placement::tap;  ///< Never `automatic`.
  Variant variant;

  bool operator==(const Tuning&) const = default;
};

/// The rhythm of a tap's simulation, in seconds: it computes for `compute` of every `period`.
struct Phases {
  double began = 0;  ///< The wall time at which some compute phase began.
  double compute = 0;
  double period = 0;
};

/// The simulation has begun or ceased to wait for its tap.
struct Waiting {
  bool waiting = false;
};

/// A tap sends its wall time, and the stager sends it back with the run's.
struct ClockReading {
  double tap = 0;
  double run = 0;
};

/// What the user, or the snippet's stop(), has asked of the simulation so far.
struct SimulationRequests {
  bool stop = false;     ///< To end its run in good order.
  int32_t interval = 0;  ///< To give a step every so many timesteps; 0 if that was not asked.

  bool operator==(const SimulationRequests&) const = default;
};

/// Tells of a block that the tap holds back. The frame has its counts and summary, and nothing in
/// it can be pulled. The block is offered later, in its turn.
struct Held {
  Frame frame;
  /// It waits for the step's own features. Otherwise it is cooked, and waits for a Decision.
  bool is_only_summarised = false;
  bool asks_for_rows = false;  ///< The summary lists ids, whose RememberedRows the tap needs.
};

/// An encoded features::RememberedUpdate, which makes the tap's rows those of its ids in this step.
struct RememberedRows {
  uint64_t step = 0;
  std::string update;
};

/// Whether a held step lies outside every window of its trigger. It is then offered without
/// records.
struct Decision {
  uint64_t step = 0;
  bool is_quiet = false;
};

/// The tap will have no step from `end` on, and cannot close before its held ones are decided.
struct Ended {
  uint64_t end = 0;
};

using Message =
    std::variant<Hello, Frame, OperatorSchedule, Fence, VetRequest, VetResult, Release, Close,
                 Dismiss, Heartbeat, FeatureUpdate, Question, Reply, Tuning, Phases, Waiting,
                 ClockReading, SimulationRequests, Held, RememberedRows, Decision, Ended>;

std::string encode(const Message& message);
Message decode_message(std::string_view bytes);

/// The launch's choices that taps act on.
struct TapSettings {
  Transport transport = Transport::automatic;
  Placement placement = Placement::tap;
  WhenLate when_late = WhenLate::send;
  Strategy strategy = Strategy::fused;
  uint64_t memory = uint64_t{1} << 30;  ///< The byte budget of one tap.
  double timeout = 60;                  ///< Seconds for which a silent peer is waited for.
  double kernel_time_limit = 1;
  std::string spill_directory;  ///< Empty for OUT/spill.
  bool same_step = false;       ///< A step uses its own features, and not those of the one before.
  WhenFull when_full = WhenFull::wait;
  bool morphs = true;  ///< A slab that is written again takes the place of its earlier cells.

  bool has_stagers() const { return transport != Transport::file && transport != Transport::null; }
  double heartbeat_period() const { return timeout < 8 ? timeout / 8 : 1; }
  bool operator==(const TapSettings&) const = default;
};

/// How to reach a live run. It holds the key, so only the run's owner may read it.
struct Contact {
  std::string key;
  TapSettings settings;
  std::string host;                    ///< The IP address of stager 0.
  uint16_t port = 0;                   ///< Of its command socket.
  std::string provider;                ///< The libfabric provider that the stagers use.
  std::vector<std::string> addresses;  ///< Of the stagers, by rank.
  /// Under the file and null transports no stager sends operators, so they stand here, by stream.
  /// The entry "" is for streams that have none.
  std::map<std::string, OperatorSchedule> fixed_schedules;
};

std::string encode(const Contact& contact);
Contact decode_contact(std::string_view bytes);

/// Ranks are dealt to stagers in contiguous runs, so that stager order is record order.
inline uint32_t stager_of(uint32_t rank, uint32_t ranks, uint32_t stagers) {
  return static_cast<uint32_t>(uint64_t{rank} * stagers / ranks);
}
/// The lowest rank that `stager` or a later one serves.
inline uint32_t first_rank_of(uint32_t stager, uint32_t ranks, uint32_t stagers) {
  return static_cast<uint32_t>((uint64_t{stager} * ranks + stagers - 1) / stagers);
}

}  // namespace jitstager::wire
