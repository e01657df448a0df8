#define BOOM _Pragma("clang __debug overflow_stack")
BOOM

//= refused 2 pragma is not allowed
