PARAM double lo[3] = {0, 0, 0};

//= refused 1 single number
