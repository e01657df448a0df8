#pragma clang __debug crash

//= refused 1 pragma is not allowed
