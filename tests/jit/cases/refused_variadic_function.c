int sum(int n, ...) { return n; }

//= refused 1 fixed number of arguments
