#include "jit/engine/split_filters.hpp"

#include <fmt/format.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "formats/wire/data/text.hpp"
#include "jit/engine/optimise.hpp"

namespace jitstager::jit {
namespace {

/// Larger filters are left whole, which bounds the time and the recursion here.
constexpr size_t max_split_instructions = 3000;

/// The kernel defines these. They change nothing, and take any arguments.
bool is_lookup(const llvm::Function& callee) {
  return llvm::is_contained(
      {"__js_near", "__js_has_too_many_sites", "__js_was_kept", "__js_is_listed", "__js_feature"},
      callee.getName());
}

bool is_costly(const llvm::Instruction& instruction) {
  if (const auto* intrinsic = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction))
    return intrinsic->getIntrinsicID() == llvm::Intrinsic::sqrt;
  const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  return call != nullptr ? call->getCalledFunction()->getName() != "__js_feature"
                         : instruction.getOpcode() == llvm::Instruction::FDiv;
}

bool is_fault(const llvm::Instruction& instruction) {
  const auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction);
  return store != nullptr && store->getPointerOperand()->getName() == "__js_fault";
}

bool can_run_always(const llvm::Instruction& instruction) {
  if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      call != nullptr && is_lookup(*call->getCalledFunction()))
    return true;
  return llvm::isSafeToSpeculativelyExecute(&instruction) &&
         !llvm::isa<llvm::AllocaInst>(instruction);
}

/// Rewrites a copy of a filter as one block that computes its result, and whether it may fault.
class Straightener {
 public:
  explicit Straightener(llvm::Function& filter) : filter_(filter), builder_(filter.getContext()) {}

  /// Returns false if the filter cannot be rewritten. Otherwise it ends by passing those two to
  /// `outcome`, a function that is never defined, so that they can be found after optimising.
  bool run(llvm::FunctionCallee outcome) {
    const llvm::ReversePostOrderTraversal<llvm::Function*> traversal(&filter_);
    const std::vector<llvm::BasicBlock*> blocks(traversal.begin(), traversal.end());
    if (!inspect(blocks)) return false;
    const llvm::DominatorTree dominators(filter_);
    llvm::BasicBlock* entry = blocks[0];
    builder_.SetInsertPoint(entry->getTerminator());
    llvm::Value* may_fault = builder_.getFalse();
    llvm::Value* result = nullptr;
    for (llvm::BasicBlock* block : blocks) {
      if (faulting_.contains(block)) continue;
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(*block)) {
        if (auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction)) {
          std::map<llvm::BasicBlock*, llvm::Value*> known;
          llvm::Value* chosen = choose(*phi, dominators[block]->getIDom()->getBlock(), known);
          if (chosen == nullptr) return false;
          phi->replaceAllUsesWith(chosen);
        } else if (block != entry && !instruction.isTerminator()) {
          instruction.dropUBImplyingAttrsAndMetadata();
          instruction.dropPoisonGeneratingFlags();
          instruction.moveBefore(*entry, entry->getTerminator()->getIterator());
        }
      }
      if (auto* exit = llvm::dyn_cast<llvm::ReturnInst>(block->getTerminator())) {
        if (std::exchange(result, exit->getReturnValue()) != nullptr) return false;
        continue;
      }
      // Whether the check is reached is left out, since that may take the costly tests to know.
      auto* branch = llvm::cast<llvm::BranchInst>(block->getTerminator());
      for (unsigned s = 0; s < branch->getNumSuccessors(); ++s) {
        if (!faulting_.contains(branch->getSuccessor(s))) continue;
        if (branch->isUnconditional()) return false;
        may_fault = builder_.CreateOr(
            s == 0 ? branch->getCondition() : builder_.CreateNot(branch->getCondition()),
            may_fault);
      }
    }
    if (result == nullptr) return false;
    builder_.CreateCall(outcome, {builder_.CreateIsNotNull(result), may_fault});
    entry->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(entry);
    builder_.CreateRet(llvm::Constant::getNullValue(filter_.getReturnType()));
    llvm::DeleteDeadBlocks(llvm::ArrayRef(blocks).drop_front());
    return true;
  }

 private:
  bool inspect(const std::vector<llvm::BasicBlock*>& blocks) {
    std::set<llvm::BasicBlock*> seen;
    for (llvm::BasicBlock* block : blocks) {
      seen.insert(block);
      const auto is_seen = [&seen](llvm::BasicBlock* next) { return seen.contains(next); };
      if (!llvm::isa<llvm::BranchInst, llvm::ReturnInst>(block->getTerminator()) ||
          llvm::any_of(llvm::successors(block), is_seen))
        return false;
      if (llvm::any_of(*block, is_fault)) {
        faulting_.insert(block);
      } else if (!std::all_of(block->getFirstNonPHIIt(), std::prev(block->end()), can_run_always)) {
        return false;
      }
    }
    return !faulting_.contains(blocks[0]) && filter_.getReturnType()->isIntegerTy();
  }

  /// The phi's value once control is in `block`. It is null if it then never reaches the phi, or
  /// only after a fault.
  llvm::Value* choose(llvm::PHINode& phi, llvm::BasicBlock* block,
                      std::map<llvm::BasicBlock*, llvm::Value*>& known) {
    auto* branch = llvm::dyn_cast<llvm::BranchInst>(block->getTerminator());
    if (branch == nullptr || faulting_.contains(block)) return nullptr;
    if (known.contains(block)) return known[block];
    const auto along = [&](unsigned successor) {
      llvm::BasicBlock* next = branch->getSuccessor(successor);
      return next == phi.getParent() ? phi.getIncomingValueForBlock(block)
                                     : choose(phi, next, known);
    };
    llvm::Value* first = along(0);
    llvm::Value* second = branch->isConditional() ? along(1) : nullptr;
    if (first == nullptr || second == nullptr)
      return known[block] = first != nullptr ? first : second;
    return known[block] = builder_.CreateSelect(branch->getCondition(), first, second);
  }

  llvm::Function& filter_;
  llvm::IRBuilder<> builder_;
  std::set<llvm::BasicBlock*> faulting_;
};

/// A bool of a straightened filter, or its negation.
struct Term {
  llvm::Function* filter;
  llvm::Value* value;
  bool is_negated;
};

/// Appends the terms that all hold exactly when this one does.
void add_conjuncts(const Term& term, std::vector<Term>& terms) {
  using namespace llvm::PatternMatch;
  llvm::Value* left = nullptr;
  llvm::Value* right = nullptr;
  if (terms.size() > wire::max_filter_tests) return;
  if (match(term.value, m_Not(m_Value(left))))
    return add_conjuncts({term.filter, left, !term.is_negated}, terms);
  if (term.is_negated ? !match(term.value, m_LogicalOr(m_Value(left), m_Value(right)))
                      : !match(term.value, m_LogicalAnd(m_Value(left), m_Value(right))))
    return terms.push_back(term);
  add_conjuncts({term.filter, left, term.is_negated}, terms);
  add_conjuncts({term.filter, right, term.is_negated}, terms);
}

llvm::Value* copy_with_operands(llvm::Value* value, llvm::IRBuilder<>& builder,
                                std::map<llvm::Value*, llvm::Value*>& copies) {
  if (copies.contains(value)) return copies[value];
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (instruction == nullptr) return value;
  llvm::Instruction* copy = instruction->clone();
  for (llvm::Use& operand : copy->operands())
    operand = copy_with_operands(operand, builder, copies);
  return copies[value] = builder.Insert(copy);
}

/// Makes a function of the record that computes nothing but the term.
RoleFunction define_term(const Term& term, const std::string& name, const std::string& symbol) {
  llvm::Function& filter = *term.filter;
  llvm::IRBuilder<> builder(filter.getContext());
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(builder.getInt32Ty(), filter.getFunctionType()->params(), false),
      llvm::Function::ExternalLinkage, symbol, filter.getParent());
  function->setAttributes(filter.getAttributes().removeAttributesAtIndex(
      filter.getContext(), llvm::AttributeList::ReturnIndex));
  builder.SetInsertPoint(llvm::BasicBlock::Create(filter.getContext(), "", function));
  std::map<llvm::Value*, llvm::Value*> copies;
  for (unsigned a = 0; a < filter.arg_size(); ++a) copies[filter.getArg(a)] = function->getArg(a);
  // A test may now meet records that an earlier one used to keep from it.
  llvm::Value* value = builder.CreateFreeze(copy_with_operands(term.value, builder, copies));
  builder.CreateRet(
      builder.CreateZExt(term.is_negated ? builder.CreateNot(value) : value, builder.getInt32Ty()));
  return {name, symbol, wire::Type::i32};
}

std::set<int64_t> offsets_read_by(const llvm::Function& test) {
  std::set<int64_t> offsets;
  for (const llvm::Instruction& instruction : llvm::instructions(test)) {
    const auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction);
    int64_t offset = 0;
    if (load != nullptr && llvm::isa<llvm::Argument>(llvm::GetPointerBaseWithConstantOffset(
                               load->getPointerOperand(), offset, test.getDataLayout())))
      offsets.insert(offset);
  }
  return offsets;
}

/// The snippet's text round a term's operator or call, out to the nearest `&&`, `||` or statement.
std::string quote(const Term& term, const SnippetText& text) {
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(term.value);
  if (instruction == nullptr || !instruction->getDebugLoc() ||
      instruction->getDebugLoc().getLine() == 0)
    return "a test";
  const std::string_view c = text.c();
  const size_t at =
      text.offset_of(instruction->getDebugLoc().getLine(), instruction->getDebugLoc().getCol());
  const auto is_boundary = [c](size_t place) {
    return std::string_view(";{}?:\n").find(c[place]) != std::string_view::npos ||
           ((c[place] == '&' || c[place] == '|') &&
            (c.substr(place + 1).starts_with(c[place]) || c.substr(0, place).ends_with(c[place])));
  };
  const auto opens = [c](size_t place) { return c[place] == '(' ? 1 : c[place] == ')' ? -1 : 0; };
  size_t first = std::min(at, c.size());
  size_t end = first;
  for (int depth = 0; first > 0 && !is_boundary(first - 1) && (depth -= opens(first - 1)) >= 0;)
    --first;
  for (int depth = 0; end < c.size() && !is_boundary(end) && (depth += opens(end)) >= 0;) ++end;
  std::string quoted = trimmed(c.substr(first, end - first));
  if (quoted.starts_with("return ")) quoted.erase(0, 7);
  return quoted.empty() ? "a test" : quoted.substr(0, 100);
}

}  // namespace

void split_filters(llvm::Module& module, llvm::TargetMachine& target, const SnippetText& text,
                   Roles& roles) {
  const auto any_in = [&module](const std::vector<RoleFunction>& functions,
                                bool (*holds)(const llvm::Instruction&)) {
    return std::ranges::any_of(functions, [&](const RoleFunction& function) {
      return llvm::any_of(llvm::instructions(module.getFunction(function.symbol)), holds);
    });
  };
  if (roles.has_loops || roles.batch) return;
  const auto copy_of = [&](const RoleFunction& role) {
    llvm::ValueToValueMapTy mapped;
    llvm::Function* copy = llvm::CloneFunction(module.getFunction(role.symbol), mapped);
    if (copy->getInstructionCount() < 10 * max_split_instructions) simplify(*copy, target);
    return copy;
  };
  const auto cannot_fault = [&](const RoleFunction& field) {
    llvm::Function* copy = copy_of(field);
    const bool has_fault = llvm::any_of(llvm::instructions(copy), is_fault);
    copy->eraseFromParent();
    return !has_fault;
  };
  roles.packs_fields = !roles.filters.empty() && any_in(roles.fields, is_costly) &&
                       std::ranges::all_of(roles.fields, cannot_fault);
  if (!any_in(roles.filters, is_costly) || !roles.features.needs.given.empty()) return;

  llvm::Type* flag = llvm::Type::getInt1Ty(module.getContext());
  llvm::FunctionCallee outcome = module.getOrInsertFunction(
      "__js_outcome", llvm::Type::getVoidTy(module.getContext()), flag, flag);
  std::vector<llvm::Function*> copies;
  std::vector<Term> results;
  std::vector<Term> faults;
  for (const RoleFunction& filter : roles.filters) {
    llvm::Function* copy = copies.emplace_back(copy_of(filter));
    if (copy->getInstructionCount() > max_split_instructions || !Straightener(*copy).run(outcome))
      break;
    simplify(*copy, target);
    const auto& call =
        llvm::cast<llvm::CallInst>(*copy->getEntryBlock().getTerminator()->getPrevNode());
    results.push_back({copy, call.getArgOperand(0), false});
    faults.push_back({copy, call.getArgOperand(1), false});
  }
  std::vector<Term> terms;
  for (const Term& result : results) add_conjuncts(result, terms);
  FilterTests& tests = roles.tests;
  tests.are_negated = terms.size() == 1;
  if (tests.are_negated) {
    terms.clear();
    add_conjuncts({results[0].filter, results[0].value, true}, terms);
  }
  if (results.size() == roles.filters.size() && terms.size() >= 2 &&
      terms.size() <= wire::max_filter_tests) {
    for (const Term& term : terms)
      tests.functions.push_back(define_term(term, quote(term, text),
                                            fmt::format("__js_test_{}", tests.functions.size())));
    for (const RoleFunction& test : tests.functions)
      tests.offsets_read.push_back(offsets_read_by(*module.getFunction(test.symbol)));
    for (const Term& fault : faults)
      tests.checks.push_back(
          define_term(fault, "may_fault", fmt::format("__js_check_{}", tests.checks.size())));
  }
  for (llvm::Function* copy : copies) copy->eraseFromParent();
  llvm::cast<llvm::Function>(outcome.getCallee())->eraseFromParent();
}

}  // namespace jitstager::jit
