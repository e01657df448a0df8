asm(".incbin \"data\"");

//= refused 1 assembly
