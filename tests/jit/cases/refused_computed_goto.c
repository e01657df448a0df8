FILTER bool keep(record r) {
  goto *&&end;
  end: return true;
}

//= refused 2 computed goto
