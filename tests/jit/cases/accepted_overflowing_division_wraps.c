FIELD int f(record r) {
  return INT_MIN / (r.type == 1 ? -1 : 2) + INT_MIN % -r.type;
}

//= first f -2147483648 -1073741824
