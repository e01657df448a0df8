const int table[2] = {1, 2};
STEER void s(void) { ((int *)table)[0] = 3; }
//= refused 2 may write only its own locals
