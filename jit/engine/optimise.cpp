#include "jit/engine/optimise.hpp"

#include <llvm/IR/Module.h>
#include <llvm/IR/VFABIDemangler.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "jit/source/maths.hpp"

namespace jitstager::jit {
namespace {

/// Tells the vectoriser which of SLEEF's functions do on a vector what each scalar one does.
void offer_vector_maths(llvm::Module& module, const llvm::TargetMachine& target) {
  if (!target.getTargetTriple().isX86()) return;
  const llvm::MCSubtargetInfo& cpu = *target.getMCSubtargetInfo();
  const unsigned most_lanes = cpu.checkFeatures("+avx512f") ? 8 : cpu.checkFeatures("+avx") ? 4 : 2;
  for (const MathsFunction& maths : maths_functions()) {
    llvm::Function* scalar = module.getFunction(maths.scalar_symbol());
    if (scalar == nullptr || maths.accuracy.empty()) continue;
    std::vector<std::string> variants;
    for (unsigned lanes = 2; lanes <= most_lanes; lanes *= 2) {
      llvm::Type* vector = llvm::FixedVectorType::get(scalar->getReturnType(), lanes);
      const std::vector<llvm::Type*> parameters(scalar->arg_size(), vector);
      auto* variant = llvm::Function::Create(llvm::FunctionType::get(vector, parameters, false),
                                             llvm::Function::ExternalLinkage,
                                             maths.vector_symbol(lanes), module);
      variant->copyAttributesFrom(scalar);
      llvm::appendToCompilerUsed(module, {variant});
      variants.push_back("_ZGV_LLVM_N" + std::to_string(lanes) +
                         std::string(scalar->arg_size(), 'v') + "_" + maths.scalar_symbol() + "(" +
                         maths.vector_symbol(lanes) + ")");
    }
    for (llvm::User* call : scalar->users()) {
      llvm::VFABI::setVectorVariantNames(llvm::cast<llvm::CallInst>(call), variants);
    }
  }
}

/// A swap waits for compilation, so this is only the part of -O2 that a single function of loops
/// needs. Loops are unrolled only where that removes them: partial unrolling doubles the compile
/// time and gains nothing. Without indvars it compiles an eighth faster, but copies structs a
/// quarter slower.
constexpr const char* main_pipeline =
    "function("
    "instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm<allowspeculation>),loop(indvars,loop-deletion,loop-unroll-full),"
    "sroa,memcpyopt,early-cse<memssa>,sccp,correlated-propagation,instcombine<no-verify-fixpoint>,"
    "simplifycfg,gvn,dse,adce,simplifycfg,"
    "loop-mssa(loop-rotate,licm<allowspeculation>),infer-alignment,loop-vectorize,"
    "instcombine<no-verify-fixpoint>,simplifycfg,vector-combine),"
    "globaldce";

class Optimiser {
 public:
  explicit Optimiser(llvm::TargetMachine& target) : builder_(&target) {
    builder_.registerModuleAnalyses(modules_);
    builder_.registerCGSCCAnalyses(call_graphs_);
    builder_.registerFunctionAnalyses(functions_);
    builder_.registerLoopAnalyses(loops_);
    builder_.crossRegisterProxies(loops_, functions_, call_graphs_, modules_);
  }

  void run(llvm::Module& module, llvm::StringRef pipeline) {
    llvm::ModulePassManager passes;
    llvm::cantFail(builder_.parsePassPipeline(passes, pipeline));
    passes.run(module, modules_);
    modules_.invalidate(module, llvm::PreservedAnalyses::none());
  }

  void run(llvm::Function& function, llvm::StringRef pipeline) {
    llvm::FunctionPassManager passes;
    llvm::cantFail(builder_.parsePassPipeline(passes, pipeline));
    passes.run(function, functions_);
    functions_.invalidate(function, llvm::PreservedAnalyses::none());
  }

 private:
  llvm::LoopAnalysisManager loops_;
  llvm::FunctionAnalysisManager functions_;
  llvm::CGSCCAnalysisManager call_graphs_;
  llvm::ModuleAnalysisManager modules_;
  llvm::PassBuilder builder_;
};

}  // namespace

void simplify(llvm::Function& function, llvm::TargetMachine& target) {
  Optimiser optimiser(target);
  // A local array becomes values only once its indices have become constants. Code that is moved
  // out of its block would lose its line.
  for (int round = 0; round < (function.size() > 1 ? 3 : 1); ++round)
    optimiser.run(
        function,
        "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg<no-speculate-blocks>");
}

void optimise(llvm::Function& kernel, llvm::TargetMachine& target) {
  llvm::Module& module = *kernel.getParent();
  offer_vector_maths(module, target);
  Optimiser optimiser(target);
  optimiser.run(module, "function(sroa,early-cse,simplifycfg,sroa,early-cse,simplifycfg)");
  for (int round = 0; round < 16 && flatten_conditions(kernel); ++round) {
    optimiser.run(module, "function(simplifycfg)");
  }
  optimiser.run(module, main_pipeline);
}

}  // namespace jitstager::jit
