// Checks every load, store and memcpy.
//
// The snippet never holds a real address. Each object (a local, a constant, the record) is given a
// made-up one, its number times 2^32, and the snippet's pointers are computed from those. An access
// finds the object that holds all the bytes it touches, among those that the pointer can have come
// from, or else faults. So a pointer kept in a struct needs no shadow, a forged one reaches nothing
// that the snippet does not own, and no result can depend on where the stack happens to be.
#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/Utils/Local.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include "jit/kernel_call.h"
#include "jit/llvm_versions.hpp"
#include "jit/sandbox/passes.hpp"

namespace jitstager::jit {
namespace {

using llvm::Value;
using Objects = llvm::SetVector<Value*>;

struct Object {
  uint64_t address;
  uint64_t size;
  llvm::Function* owner;  ///< Null for a global, of which only STEER may write the PARAMs.
};

struct Access {
  llvm::Instruction* instruction;
  unsigned operand;
  uint64_t size;  ///< Not used for memcpy and the like, which have a size operand.
  bool writes;
  Objects origins;
  bool origin_unknown = false;  ///< The pointer may have been loaded from memory.
};

class BoundsChecker {
 public:
  explicit BoundsChecker(const Sandbox& sandbox)
      : sandbox_(sandbox), layout_(sandbox.module.getDataLayout()) {
    auto* record = llvm::StructType::getTypeByName(sandbox.module.getContext(), "struct.record");
    if (record != nullptr) record_size_ = layout_.getTypeAllocSize(record);
  }

  void run() {
    find_objects();
    for (llvm::Instruction* instruction : sandbox_.instructions()) find_accesses(*instruction);
    for (const auto& [value, object] : objects_) {
      value->replaceAllUsesWith(llvm::ConstantExpr::getIntToPtr(
          llvm::ConstantInt::get(llvm::Type::getInt64Ty(value->getContext()), object.address),
          value->getType()));
    }
    for (Access& access : accesses_) check(access);
  }

 private:
  static bool is(const llvm::Function& function, const std::optional<RoleFunction>& role) {
    return role && function.getName() == role->name;
  }

  bool may_write(const llvm::Function& function, const Value& global) const {
    return is(function, sandbox_.roles.steer) &&
           std::ranges::count(sandbox_.roles.parameters, global.getName().str(), &Parameter::name) >
               0;
  }

  void add_object(Value& value, uint64_t size, llvm::Function* owner) {
    objects_.insert({&value, {(objects_.size() + 1) << 32, size, owner}});
  }

  void find_objects() {
    for (llvm::GlobalVariable& global : sandbox_.module.globals()) {
      add_object(global, layout_.getTypeAllocSize(global.getValueType()), nullptr);
    }
    for (llvm::GlobalVariable& global : sandbox_.module.globals()) {
      if (global.hasInitializer()) note_stored(global.getInitializer());
    }
    for (llvm::Function* entry : sandbox_.entries()) {
      for (llvm::Argument& argument : entry->args()) {
        if (!argument.getType()->isPointerTy()) continue;
        add_object(argument,
                   is(*entry, sandbox_.roles.schedule) ? sizeof(KernelRequest) : record_size_,
                   entry);
      }
      for (llvm::Instruction& instruction : entry->getEntryBlock()) {
        if (auto* local = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
          add_object(*local, layout_.getTypeAllocSize(local->getAllocatedType()), entry);
        }
      }
    }
  }

  /// Adds the objects that `pointer` may point into. Returns false if there may be others.
  bool trace(Value* pointer, Objects& origins) const {
    llvm::SmallVector<const Value*> found;
    llvm::getUnderlyingObjects(pointer, found, nullptr, 0);
    bool complete = true;
    for (const Value* origin : found) {
      if (auto* object = const_cast<Value*>(origin); objects_.contains(object)) {
        origins.insert(object);
      } else if (!llvm::isa<llvm::ConstantPointerNull>(origin)) {
        complete = false;
      }
    }
    return complete;
  }

  void note_stored(Value* value) {
    if (value->getType()->isPointerTy()) {
      trace(value, stored_);
    } else if (auto* aggregate = llvm::dyn_cast<llvm::ConstantAggregate>(value)) {
      for (Value* part : aggregate->operands()) note_stored(part);
    }
  }

  void add_access(llvm::Instruction& instruction, unsigned operand, uint64_t size, bool writes) {
    Access& access = accesses_.emplace_back(Access{&instruction, operand, size, writes});
    access.origin_unknown = !trace(instruction.getOperand(operand), access.origins);
  }

  void find_accesses(llvm::Instruction& instruction) {
    if (llvm::isa<llvm::LoadInst>(instruction)) {
      add_access(instruction, 0, layout_.getTypeStoreSize(instruction.getType()), false);
    } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      add_access(instruction, 1, layout_.getTypeStoreSize(store->getOperand(0)->getType()), true);
      note_stored(store->getValueOperand());
    } else if (llvm::isa<llvm::InsertValueInst>(instruction)) {
      note_stored(instruction.getOperand(1));
    } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      // The memory intrinsics, and __js_fetch, which fills a record.
      for (const llvm::Use& argument : call->args()) {
        if (!argument->getType()->isPointerTy()) continue;
        const bool is_source =
            llvm::isa<llvm::MemTransferInst>(call) && argument.getOperandNo() == 1;
        add_access(instruction, argument.getOperandNo(), record_size_, !is_source);
      }
    }
  }

  /// The made-up address as integer arithmetic, which the optimiser sees through more easily.
  Value* address_of(llvm::IRBuilder<>& builder, Value* pointer) const {
    auto* element = llvm::dyn_cast<llvm::GEPOperator>(pointer);
    if (element == nullptr) {
      Value* address = builder.CreatePtrToInt(pointer, builder.getInt64Ty());
      // Newer LLVMs fold the cast of a made-up address only when they are given the data layout.
      auto* constant = llvm::dyn_cast<llvm::Constant>(address);
      return constant != nullptr ? llvm::ConstantFoldConstant(constant, layout_) : address;
    }
    return builder.CreateAdd(address_of(builder, element->getPointerOperand()),
                             llvm::emitGEPOffset(&builder, layout_, element, true));
  }

  void check(Access& access) {
    llvm::Instruction& instruction = *access.instruction;
    if (access.origin_unknown) access.origins.insert(stored_.begin(), stored_.end());
    llvm::IRBuilder<> builder(&instruction);
    auto* memory = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction);
    Value* size = memory != nullptr ? builder.CreateZExt(memory->getLength(), builder.getInt64Ty())
                                    : builder.getInt64(access.size);
    Value* address = address_of(builder, instruction.getOperand(access.operand));
    Value* real = nullptr;
    Value* inside_any = builder.getFalse();
    bool writes_global = false;
    for (Value* origin : access.origins) {
      const Object& object = objects_[origin];
      const bool is_read_only =
          object.owner == nullptr && !may_write(*instruction.getFunction(), *origin);
      writes_global |= is_read_only && access.writes;
      if (object.owner == nullptr ? is_read_only && access.writes
                                  : object.owner != instruction.getFunction()) {
        continue;
      }
      Value* offset = builder.CreateSub(address, builder.getInt64(object.address));
      Value* room = builder.getInt64(object.size);
      Value* inside =
          builder.CreateAnd(builder.CreateICmpULE(offset, builder.CreateSub(room, size)),
                            builder.CreateICmpULE(size, room));
      Value* there = builder.CreatePtrAdd(origin, offset);
      real = real == nullptr ? there : builder.CreateSelect(inside, there, real);
      inside_any = builder.CreateOr(inside, inside_any);
    }
    if (writes_global && real == nullptr && !access.origin_unknown) {
      return sandbox_.refuse(instruction, "a snippet may write only its own locals, not a global");
    }
    if (real != nullptr) instruction.setOperand(access.operand, real);
    sandbox_.raise_if(builder.CreateNot(inside_any), instruction, wire::FaultKind::bounds);
    // Overlap is undefined for memcpy, and memmove is as cheap where the optimiser sees none.
    if (auto* copy = llvm::dyn_cast<llvm::MemCpyInst>(&instruction)) {
      copy->setCalledFunction(declare_intrinsic(
          sandbox_.module, llvm::Intrinsic::memmove,
          {builder.getPtrTy(), builder.getPtrTy(), copy->getLength()->getType()}));
    }
  }

  const Sandbox& sandbox_;
  const llvm::DataLayout& layout_;
  uint64_t record_size_ = 0;
  llvm::MapVector<Value*, Object> objects_;
  Objects stored_;  ///< The objects whose address is stored in memory somewhere.
  std::vector<Access> accesses_;
};

}  // namespace

void check_bounds(const Sandbox& sandbox) { BoundsChecker(sandbox).run(); }

}  // namespace jitstager::jit
