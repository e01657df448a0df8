#include "/etc/hostname"

//= refused 1 may not read files
