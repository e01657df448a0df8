#pragma STDC FP_CONTRACT ON

//= refused 1 pragma is not allowed
