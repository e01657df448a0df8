__attribute__((constructor)) void early(void) {}

//= refused 1 'constructor' is not allowed
