// Clang sees only an in-memory file system and has its crash pragmas switched off, so none of
// these directives could do harm. They are refused so that the user learns why they do nothing.
#include <clang/Lex/PPCallbacks.h>
#include <clang/Lex/Preprocessor.h>

#include "jit/frontend/inspection.hpp"

namespace jitstager::jit {
namespace {

class DirectiveWatcher : public clang::PPCallbacks {
 public:
  explicit DirectiveWatcher(clang::Preprocessor& preprocessor) : preprocessor_(preprocessor) {}

  void PragmaDirective(clang::SourceLocation where, clang::PragmaIntroducerKind kind) override {
    const clang::SourceManager& sources = preprocessor_.getSourceManager();
    if (!sources.isWrittenInMainFile(sources.getExpansionLoc(where))) return;
    const llvm::StringRef words = llvm::StringRef(sources.getCharacterData(where))
                                      .split('\n')
                                      .first.split("pragma")
                                      .second.ltrim();
    if (kind == clang::PIK_HashPragma &&
        (words.starts_with("once") || words.starts_with("unroll") || words.starts_with("omp"))) {
      return;
    }
    fail(where, "this pragma is not allowed: pragmas can crash the compiler or change arithmetic");
  }

  void InclusionDirective(clang::SourceLocation where, const clang::Token& /*token*/,
                          llvm::StringRef name, bool /*angled*/, clang::CharSourceRange /*range*/,
                          clang::OptionalFileEntryRef file, llvm::StringRef /*search_path*/,
                          llvm::StringRef /*relative_path*/, const clang::Module* /*module*/,
                          bool /*imported*/, clang::SrcMgr::CharacteristicKind /*kind*/) override {
    const bool is_standard = file && file->getDir().getName() == "/include";
    if (!is_standard && preprocessor_.getSourceManager().isWrittenInMainFile(where)) {
      fail(where, "cannot #include '" + name.str() + "': a snippet may not read files");
    }
  }

  void EmbedDirective(clang::SourceLocation where, llvm::StringRef /*name*/, bool /*angled*/,
                      clang::OptionalFileEntryRef /*file*/,
                      const clang::LexEmbedParametersResult& /*parameters*/) override {
    fail(where, "cannot #embed: a snippet may not read files");
  }

 private:
  void fail(clang::SourceLocation where, const std::string& why) {
    refuse(preprocessor_.getDiagnostics(), where, why);
  }

  clang::Preprocessor& preprocessor_;
};

}  // namespace

void refuse_directives(clang::Preprocessor& preprocessor) {
  preprocessor.addPPCallbacks(std::make_unique<DirectiveWatcher>(preprocessor));
}

}  // namespace jitstager::jit
