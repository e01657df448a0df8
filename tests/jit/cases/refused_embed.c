const char text[] = {
#embed "/etc/hostname"
};

//= refused 2 may not read files
